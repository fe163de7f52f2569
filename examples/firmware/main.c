/* Names the shape in each of the host's files frame0.rgb565, frame1.rgb565 and so on, which stand in for a camera.
 * Two pipelines run on the Cortex-M55, and between them a model runs on a simulated Ethos-U55. The model is a mixed
 * entry: one of its layers is code for the Cortex-M55, which works in the NPU's scratch. */
#include <weft/bare_metal.h>
#include <weft/weft_ethosu.h>

#include "board.h"
#include "model.h"  /* Written by `weft import`. */
#include "stages.h" /* Written by `weft build`. */

enum { LABEL_COUNT = 4 };
static const char* const labels[LABEL_COUNT] = {"disc", "square", "diamond", "triangle"};

/* Both devices work on these in place. */
static uint16_t frame[240][320];
static int8_t image[48][64];
static int8_t logits[LABEL_COUNT];
static int32_t label;
static uint8_t percent;

static uint8_t arena[256 << 10];
static weft_error error;

static void check(weft_status status) {
    if (status == WEFT_OK) return;
    board_print(error.message);
    board_print("\n");
    board_exit(1);
}

static weft_view* wrap(weft_device* device, void* data, size_t bytes, weft_type type, uint32_t rank,
                       const int64_t* extents) {
    const weft_buffer_desc memory = {.size = sizeof memory, .bytes = bytes, .pointer = data};
    const weft_view_desc array = {.size = sizeof array, .type = type, .rank = rank, .extents = extents};
    weft_buffer* buffer;
    weft_view* view;
    check(weft_buffer_wrap(device, &memory, &buffer, &error));
    check(weft_view_create(buffer, &array, &view, &error));
    weft_buffer_release(buffer);
    return view;
}

static weft_device* open_device(weft_instance* instance, const char* name) {
    const weft_device_desc desc = {.size = sizeof desc, .name = name};
    weft_device* device;
    check(weft_device_open(instance, &desc, &device, &error));
    return device;
}

static void print_figure(const char* before, int64_t number) {
    board_print(before);
    board_print_number(number);
}

int main(void) {
    /* With a real NPU, these would be weft_ethosu_cortex_m_driver() and "ethosu". */
    const weft_driver* const drivers[] = {weft_ethosu_sim_driver()};
    weft_instance_desc setting = {.size = sizeof setting, .driver_count = 1, .drivers = drivers};
    weft_instance* instance;
    check(weft_arena_create(arena, sizeof arena, &setting.allocator, &error));
    check(weft_instance_create(&setting, &instance, &error));
    weft_device* cpu = open_device(instance, "cpu");
    weft_device* npu = open_device(instance, "ethosu-sim");

    weft_bundle *stages, *model;
    weft_program *on_cpu, *on_npu;
    weft_invocation *prepare, *classify, *pick;
    check(stages_load(instance, &stages, &error));
    check(model_load(instance, &model, &error));
    check(weft_program_create(cpu, stages, "stages", &on_cpu, &error));
    check(weft_program_create(npu, model, "model", &on_npu, &error));
    check(stages_prepare_create(on_cpu, &prepare, &error));
    check(model_create(on_npu, &classify, &error));
    check(stages_pick_create(on_cpu, &pick, &error));

    /* The model says how its input and output are quantised. */
    weft_parameter_info input = {.size = sizeof input}, output = {.size = sizeof output};
    check(weft_bundle_get_parameter(model, 0, 0, &input));
    check(weft_bundle_get_parameter(model, 0, 1, &output));

    const int64_t frame_shape[] = {240, 320}, image_shape[] = {1, 48, 64, 1}, logits_shape[] = {1, LABEL_COUNT};
    const stages_prepare_arguments preparing = {.frame = wrap(cpu, frame, sizeof frame, WEFT_U16, 2, frame_shape),
                                                .steps_per_unit = 1 / input.scale,
                                                .zero_point = input.zero_point,
                                                .image = wrap(cpu, image, sizeof image, WEFT_I8, 4, image_shape)};
    const model_arguments classifying = {.input0 = wrap(npu, image, sizeof image, WEFT_I8, 4, image_shape),
                                         .output0 = wrap(npu, logits, sizeof logits, WEFT_I8, 2, logits_shape)};
    const stages_pick_arguments picking = {.logits = wrap(cpu, logits, sizeof logits, WEFT_I8, 2, logits_shape),
                                           .scale = output.scale,
                                           .label = wrap(cpu, &label, sizeof label, WEFT_I32, 0, NULL),
                                           .percent = wrap(cpu, &percent, sizeof percent, WEFT_U8, 0, NULL)};

    char path[] = "frame0.rgb565";
    for (; path[5] <= '9' && board_read_file(path, frame, sizeof frame) == sizeof frame; ++path[5]) {
        check(stages_prepare_run(prepare, &preparing, NULL, &error));
        check(model_run(classify, &classifying, NULL, &error));
        check(stages_pick_run(pick, &picking, NULL, &error));

        board_print(path);
        board_print(": ");
        board_print(labels[label]);
        print_figure(", ", percent);
        board_print("%; logits");
        for (int k = 0; k < LABEL_COUNT; ++k) print_figure(" ", logits[k]);
        board_print("\n");
    }

    weft_arena_info memory = {.size = sizeof memory};
    weft_arena_get_info(&setting.allocator, &memory);
    print_figure("bytes of arena: ", memory.needed_bytes);
    print_figure("; of stack: ", board_stack_bytes());
    board_print("\n");
    return 0;
}
