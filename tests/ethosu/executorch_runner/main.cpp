// runner MODEL.pte [data=FILE.ptd] [temp=BYTES] [fast=BYTES] [npu=NAME] [driver=linux|specs] [trace=FILE]
// Each line of standard input is "reset", or the inputs of one run in hexadecimal. It answers with the outputs.
#include <executorch/devtools/etdump/etdump_flatcc.h>
#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/backend/interface.h>
#include <weft/executorch.h>

#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

using namespace executorch::extension;
using namespace executorch::runtime;

// NOLINTBEGIN(readability-identifier-naming): Arm's names.
extern "C" {
void EthosUBackend_execute_begin() { std::cerr << "<"; }
void EthosUBackend_execute_end() { std::cerr << ">"; }
unsigned char* ethosu_fast_scratch = nullptr;
size_t ethosu_fast_scratch_size = 0;
}
// NOLINTEND(readability-identifier-naming)

namespace {

alignas(64) uint8_t temporary[1 << 22], fast[1 << 20];

/// The simulator, as a platform of the program's own that prints the compile specs.
const weft_driver* printing_specs() {
    static const auto* simulator = static_cast<const weft_ethosu_platform*>(weft_ethosu_sim_driver()->context);
    static weft_ethosu_platform platform = *simulator;
    platform.load = [](void* device, weft_ethosu_model* model, weft_error* error) {
        for (const weft_ethosu_spec* spec = model->specs; spec != model->specs + model->spec_count; ++spec)
            std::cerr << spec->key << "=" << std::string(static_cast<const char*>(spec->value), spec->value_bytes);
        return simulator->load(device, model, error);
    };
    static weft_driver driver = {sizeof driver};
    weft_ethosu_make_driver(&platform, &driver);
    return &driver;
}

Error run(Module& module, const std::string& line) {
    const Result<MethodMeta> meta = module.method_meta("forward");
    if (!meta.ok()) return meta.error();
    std::istringstream words(line);
    std::vector<TensorPtr> tensors;
    std::vector<EValue> inputs;
    for (std::string word; words >> word;) {
        std::vector<uint8_t> bytes;
        for (size_t i = 0; i < word.size(); i += 2) bytes.push_back(std::stoi(word.substr(i, 2), nullptr, 16));
        const TensorInfo info = meta->input_tensor_meta(inputs.size()).get();
        tensors.push_back(make_tensor_ptr({info.sizes().begin(), info.sizes().end()}, bytes,
                                          {info.dim_order().begin(), info.dim_order().end()}, {}, info.scalar_type()));
        inputs.emplace_back(*tensors.back());
    }
    const Result<std::vector<EValue>> outputs = module.forward(inputs);
    if (!outputs.ok()) return outputs.error();
    for (const EValue& output : *outputs) {
        const auto* bytes = static_cast<const uint8_t*>(output.toTensor().const_data_ptr());
        for (size_t i = 0; i < output.toTensor().nbytes(); ++i) std::printf("%02x", bytes[i]);
        std::printf(" ");
    }
    std::printf("\n");
    return Error::Ok;
}

Error reset() {
    BackendOptions<1> options;
    options.set_option("reset_state", true);
    return set_option("EthosUBackend", options.view());
}

}  // namespace

int main(int count, char** words) {
    std::map<std::string, std::string> flags = {{"temp", std::to_string(sizeof temporary)}, {"fast", "0"}};
    for (const std::string word : std::vector(words + 2, words + count))
        flags[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);

    ethosu_fast_scratch = fast;
    ethosu_fast_scratch_size = std::stoul(flags["fast"]);
    const weft_ethosu_native native = {sizeof native, flags.count("npu") != 0 ? flags["npu"].c_str() : nullptr};
    const std::map<std::string, const weft_driver*> drivers = {
        {"", nullptr}, {"linux", weft_ethosu_linux_driver()}, {"specs", printing_specs()}};
    weft_executorch_use(drivers.at(flags["driver"]), &native);

    auto owned_tracer = std::make_unique<executorch::etdump::ETDumpGen>();
    executorch::etdump::ETDumpGen& tracer = *owned_tracer;
    Module module(words[1], std::vector(flags.count("data"), flags.count("data") != 0 ? flags["data"] : ""),
                  Module::LoadMode::File, std::move(owned_tracer), nullptr,
                  std::make_unique<MemoryAllocator>(std::stoul(flags["temp"]), temporary));
    for (std::string line; std::getline(std::cin, line);) {
        if (const Error error = line == "reset" ? reset() : run(module, line); error != Error::Ok) {
            std::cerr << "error " << to_string(error) << "\n";
            return 1;
        }
    }
    if (flags.count("trace") == 0) return 0;
    const executorch::etdump::ETDumpResult dump = tracer.get_etdump_data();
    std::ofstream(flags["trace"]).write(static_cast<const char*>(dump.buf), static_cast<std::streamsize>(dump.size));
}
