#include "importer/tflite_schema.h"

#include <algorithm>

namespace weft::importer {
namespace {

/// In the order of their codes.
constexpr std::string_view kNames =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR "
    "FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC "
    "LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH "
    "SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE "
    "BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM "
    "ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE "
    "TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK "
    "LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL "
    "FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL "
    "REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND "
    "HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS "
    "HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE "
    "ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU "
    "DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
    "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE "
    "STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE "
    "STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE "
    "STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG "
    "STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT "
    "STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT "
    "STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA STABLEHLO_DOT_GENERAL "
    "STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE "
    "STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE ";

std::string built_in_name(int32_t code) {
    std::string_view rest = kNames;
    for (int32_t skipped = 0; skipped < code && !rest.empty(); ++skipped) rest.remove_prefix(rest.find(' ') + 1);
    if (code < 0 || rest.empty()) return fmt::format("built-in operator {}", code);
    return std::string(rest.substr(0, rest.find(' ')));
}

}  // namespace

bool is_built_in_operator(const std::string& name) {
    return fmt::format(" {}", kNames).find(fmt::format(" {} ", name)) != std::string::npos;
}

TfliteFile::TfliteFile(std::string_view file, int32_t subgraph)
    : bytes(file),
      root(FlatTable::root_of(file)),
      graph(item_at(root.tables(field::kModelGraphs), subgraph, "subgraph")),
      codes(root.tables(field::kModelCodes)),
      buffers(root.tables(field::kModelBuffers)),
      tensors(graph.tables(field::kGraphTensors)),
      operators(graph.tables(field::kGraphOperators)),
      inputs(graph.scalars<int32_t>(field::kGraphInputs)),
      outputs(graph.scalars<int32_t>(field::kGraphOutputs)) {}

std::string TfliteFile::name_of(const FlatTable& op) const {
    const FlatTable& code = item_at(codes, op.scalar<uint32_t>(field::kOperatorCode), "operator code");
    if (!code.bytes(field::kCodeCustom).empty()) return std::string(code.bytes(field::kCodeCustom));
    return built_in_name(
        std::max<int32_t>(code.scalar<int8_t>(field::kCodeOldBuiltin), code.scalar<int32_t>(field::kCodeBuiltin)));
}

bool TfliteFile::is_custom(const FlatTable& op) const {
    return !item_at(codes, op.scalar<uint32_t>(field::kOperatorCode), "operator code")
                .bytes(field::kCodeCustom)
                .empty();
}

std::string_view TfliteFile::buffer(uint32_t index) const {
    const FlatTable& table = item_at(buffers, index, "buffer");
    const auto offset = table.scalar<uint64_t>(field::kBufferOffset);
    return offset > 1 ? slice(bytes, offset, table.scalar<uint64_t>(field::kBufferSize), "buffer")
                      : table.bytes(field::kBufferData);
}

int32_t TfliteFile::start_of(int32_t index) const {
    const FlatTable& table = tensor(index);
    const auto zero_points = table.table(field::kTensorQuantisation).scalars<int64_t>(field::kZeroPoints);
    const bool is_byte = tflite_type(table.scalar<uint8_t>(field::kTensorType)) == bundle::ElementType::I8;
    return is_byte && !zero_points.empty() ? static_cast<int8_t>(zero_points[0]) : 0;
}

bundle::ElementType tflite_type(uint8_t code) {
    using bundle::ElementType;
    switch (code) {
        case 0: return ElementType::F32;
        case 1: return ElementType::F16;
        case 2: return ElementType::I32;
        case 3: return ElementType::U8;
        case 4: return ElementType::I64;
        case 6: return ElementType::Bool;
        case 7: return ElementType::I16;
        case 9: return ElementType::I8;
        case 15: return ElementType::U32;
        case 16: return ElementType::U16;
        default: refuse("it has a tensor of type {}, which Weft cannot take", code);
    }
}

}  // namespace weft::importer
