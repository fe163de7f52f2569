// The only file that includes CLI11, which is slow to compile.
#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "bundler/options.h"
#include "cli/commands.h"
#include "compiler/compile.h"

namespace weft::tools {
namespace {

constexpr const char* kExamples = R"(Examples:
  weft run sharpen.weft src=photo.jpg dst=sharp.png amount=1.5 --device best
  weft build sharpen.weft -o sharpen.wfb --target cpu,cuda --shape H=1080,W=1920
  weft bench sharpen.wfb --shape H=1080,W=1920

Exit status: 0; 1 for a refused program, input or device; 2 for wrong usage.)";

class Parser {
  public:
    Parser() {
        app_.set_version_flag("--version", "weft " WEFT_VERSION);
        app_.require_subcommand(0, 1);
        app_.footer(kExamples);
        add_run();
        add_bench();
        add_tune();
        add_explain();
        add_build();
        add_import();
        add_check();
        add_emit();
        add_fmt();
        add_command("lsp", "Serve an editor, by the Language Server Protocol", serve_editor)
            .add_flag("--stdio")
            ->description("Talk on the standard input and output, as it does anyway");
        CLI::App& inspecting = add_command("inspect", "Show what a bundle holds", inspect);
        add_file(inspecting, "A .wfb bundle");
        inspecting.add_flag("--json", options_.json, "Print one JSON object");
        inspecting.add_flag("-v,--verbose", options_.verbose, "Also list each register that an NPU stream sets");
        add_command("devices", "List this machine's devices", devices);
    }

    CommandLine parse(int count, char** words) {
        try {
            if (count > 1 && words[1][0] != '-') check_command_name(words[1]);
            app_.parse(count, words);
            if (result_.command == nullptr) {
                fmt::print(stderr, "{}", app_.help());
                return {.exit_status = kExitUsage};
            }
            for (const std::string& word : assignments_) options_.assignments.push_back(parse_assignment(word));
            for (const std::string& shape : shapes_) {
                const Result<ShapeProfile> profile = parse_profile(shape);
                if (!profile) throw CLI::ValidationError("--shape", profile.error().message);
                options_.profiles.push_back(*profile);
            }
            // These two show and change one schedule.
            options_.compact = options_.compact || result_.command == tune || result_.command == explain;
            return result_;
        } catch (const CLI::Success& request) {
            return {.exit_status = app_.exit(request)};
        } catch (const CLI::ParseError& error) {
            const std::string command =
                app_.get_subcommands().empty() ? "" : app_.get_subcommands()[0]->get_name() + " ";
            fmt::print(stderr, "weft: {}\nTry 'weft {}--help'.\n", error.what(), command);
            return {.exit_status = kExitUsage};
        }
    }

  private:
    static Assignment parse_assignment(const std::string& word) {
        const size_t equals = word.find('=');
        if (equals == 0 || equals == std::string::npos || equals + 1 == word.size()) {
            throw CLI::ValidationError(fmt::format("'{}' is no argument; write NAME=FILE or NAME=NUMBER", word));
        }
        return {word.substr(0, equals), word.substr(equals + 1)};
    }

    void check_command_name(const std::string& word) {
        std::vector<std::string> names;
        for (const CLI::App* command : app_.get_subcommands({})) {
            if (command->get_name() == word) return;
            names.push_back(command->get_name());
        }
        throw CLI::ValidationError(
            fmt::format("there is no command '{}'; choose from {}", word, comma_separated(names)));
    }

    CLI::App& add_command(const char* name, const char* description, Status (*function)(const Options&)) {
        return *app_.add_subcommand(name, description)->footer("")->callback([this, function] {
            result_.command = function;
        });
    }

    void add_file(CLI::App& command, const char* description) {
        command.add_option("FILE", options_.file, description)->required()->type_name("");
    }

    void add_shapes(CLI::App& command, const char* description) {
        command.add_option("--shape", shapes_, description)->type_name("H=8,W=64..4096")->allow_extra_args(false);
    }

    void add_strict_float(CLI::App& command) {
        command.add_flag("--strict-float", options_.strict_float, "Source order, no fusing, IEEE division and sqrt");
    }

    void add_compiling(CLI::App& command, const char* shape_description) {
        command.add_option("--entry", options_.entry, "Which of the file's entries")->type_name("NAME");
        command.add_option("--types", options_.types, "What a generic entry's type parameters are")
            ->type_name("T=u8,f32")
            ->multi_option_policy(CLI::MultiOptionPolicy::Join)
            ->delimiter(',');
        add_shapes(command, shape_description);
        command.add_option("--schedule", options_.schedule_file, "Schedules to try before the source's own")
            ->type_name("FILE");
        add_strict_float(command);
        command.add_flag("--compact", options_.compact, "One schedule for any shape, not one for each class of sizes");
        command.add_flag("--unchecked", options_.unchecked, "Drop the bounds checks of kernels");
    }

    void add_running(CLI::App& command, const char* device_description, const char* shape_description) {
        add_file(command, "A .weft source or a .wfb bundle");
        command.add_option("NAME=VALUE", assignments_, "A .npy, PNG or JPEG file for an array; a literal for a scalar")
            ->type_name("");
        command.add_option("--device", options_.device, device_description)->type_name("NAME[:INDEX]");
        add_compiling(command, shape_description);
        command.add_flag("--general", options_.general, "Compile for any shape, not for these arguments alone");
        command.add_option("--threads", options_.threads, "For the CPU (default: all that may be used)")
            ->type_name("N")
            ->check(CLI::Range(1, 4096).description(""));
        command.add_flag("--lossy", options_.lossy, "Let an image lose colour, transparency or depth to fit");
    }

    void add_run() {
        CLI::App& command = add_command("run", "Run a program on files", run);
        add_running(command,
                    "cpu (default), interp, cuda, vulkan, webgpu, ethosu, ethosu-sim, best, or all to compare them",
                    "What the arguments must satisfy");
        command.add_flag("--time", options_.time, "Also print how long a run takes");
        command.add_option("--tolerance", options_.tolerance, "With --device all: a share of the largest value")
            ->type_name("SHARE")
            ->check(CLI::Range(0.0, 1.0).description(""));
        command.add_option("--dump-layers", options_.layers_folder, "On ethosu-sim: save what each operation writes")
            ->type_name("FOLDER");
        command.footer("An output of '-' is printed. An inout is changed in place, unless it is named a second time.");
    }

    void add_bench() {
        CLI::App& command = add_command("bench", "Time a program", bench);
        add_running(command, "cpu (default), interp, cuda, vulkan, webgpu, ethosu, ethosu-sim or best",
                    "Sizes for the random inputs");
        command.add_option("--seconds", options_.seconds, "How long to measure (default: 0.5)")
            ->type_name("S")
            ->check(CLI::Range(0.0, 3600.0).description(""));
        command.add_option("--trace", options_.trace_file, "Write each dispatch's time, for Perfetto")
            ->type_name("FILE");
        command.add_flag("--json", options_.json, "Print one JSON object");
        command.add_flag("-v,--verbose", options_.verbose, "Also print each dispatch's time");
    }

    void add_tune() {
        CLI::App& command = add_command("tune", "Search for a faster schedule, by measuring", tune);
        add_running(command, "cpu (default), cuda, vulkan, webgpu or best", "Sizes for the random inputs");
        command.get_option("FILE")->description("A .weft source");
        command.add_option("-o,--output", options_.output, "The schedule to write")->required()->type_name("FILE");
        command.add_option("--seconds", options_.tune_seconds, "How long to search (default: 60)")
            ->type_name("S")
            ->check(CLI::Range(0.0, 1e6).description(""));
        command.add_option("--tolerance", options_.tolerance, "For float results: a share of the largest value")
            ->type_name("SHARE")
            ->check(CLI::Range(0.0, 1.0).description(""));
        command.add_flag("-v,--verbose", options_.verbose, "List each candidate's change and time");
        command.footer("Ctrl-C ends the search, and saves the best so far.");
    }

    void add_explain() {
        CLI::App& command =
            add_command("explain", "Write a page on how a program runs, and how fast it could", explain);
        add_running(command, "cpu (default), cuda, vulkan, webgpu, ethosu, ethosu-sim or best",
                    "Sizes for the random inputs");
        command.get_option("FILE")->description("A .weft source");
        command.add_option("-o,--output", options_.output, "The page to write")->required()->type_name("OUT.html");
        command.add_option("--seconds", options_.seconds, "How long to time the whole run (default: 0.5)")
            ->type_name("S")
            ->check(CLI::Range(0.0, 3600.0).description(""));
    }

    void add_target(CLI::App& command, const char* description) {
        command.add_option("--target", options_.targets, description)
            ->type_name("LIST")
            ->multi_option_policy(CLI::MultiOptionPolicy::Join)
            ->delimiter(',');
    }

    void add_object(CLI::App& command) {
        command.add_option("--object", options_.object, "Write an object file to link: elf, coff or mach-o[:ios]")
            ->type_name("FORMAT");
    }

    CLI::Option* add_gradients_of(CLI::App& command) {
        return command
            .add_option("--of", options_.gradients_of, "The inputs whose gradients are wanted (default: all floats)")
            ->delimiter(',')
            ->allow_extra_args(false)
            ->type_name("A,B");
    }

    void add_build() {
        CLI::App& command = add_command("build", "Compile a program to a bundle", build);
        add_file(command, "A .weft source");
        command.add_option("-o,--output", options_.output, "The bundle to write")->required()->type_name("OUT.wfb");
        add_target(
            command,
            "Of cpu (default), cuda, vulkan, webgpu, wasm, cortex-m55, interp and NPUs such as ethos-u55-128, each "
            "with an optional :LEVEL");
        add_compiling(command, "Add a specialised variant; may be repeated");
        command.add_flag("--regions", options_.regions, "Let each pipeline also compute just a part of its outputs");
        CLI::Option* gradient =
            command.add_flag("--gradient", options_.gradient, "Add each entry's backward pass, as NAME_backward");
        add_gradients_of(command)->needs(gradient);
        command.add_option("--header", options_.header, "Also write a C header that embeds it, or x.d.ts its types")
            ->type_name("FILE");
        add_object(command);
        add_weights(command);
        add_vela(command);
        command.add_option("--depfile", options_.depfile, "Also write its sources as a make rule")->type_name("FILE");
        command.add_flag("-v,--verbose", options_.verbose, "Say how much came from the cache");
    }

    void add_vela(CLI::App& command) {
        command.add_option("--vela", options_.vela_flags, "One more argument for Vela; may be repeated")
            ->type_name("FLAG")
            ->allow_extra_args(false);
    }

    void add_weights(CLI::App& command) {
        command.add_option("--weights", options_.weights_file, "Write the weights to a file of their own")
            ->type_name("OUT.safetensors");
    }

    void add_import() {
        CLI::App& command = add_command("import", "Make a bundle of a neural network", import_model);
        add_file(command, "An .onnx, a .tflite, a .pte or a vela_bin_stream");
        command.add_option("-o,--output", options_.output, "The bundle to write")->type_name("OUT.wfb");
        add_target(command, "As for 'build', or NPUs (default: cpu for ONNX, else ethos-u55-128)");
        add_shapes(command, "Fix the model's dimensions, or give them a range");
        add_strict_float(command);
        command.add_option("--source", options_.source_file, "Write the model as Weft, with its weights beside it")
            ->type_name("OUT.weft");
        add_object(command);
        add_weights(command);
        add_vela(command);
        command.add_option("--data", options_.data_files, "A .pte's external data; may be repeated")
            ->type_name("FILE.ptd")
            ->allow_extra_args(false);
        command.add_option("--operators", options_.operators_file, "Pipelines that stand for operators of their names")
            ->type_name("FILE.weft");
        command.add_option("--from", options_.cut_inputs, "Start a .tflite at this tensor; may be repeated")
            ->type_name("TENSOR")
            ->allow_extra_args(false);
        command.add_option("--to", options_.cut_outputs, "End a .tflite at this tensor; may be repeated")
            ->type_name("TENSOR")
            ->allow_extra_args(false);
        command.add_option("--entry", options_.entry, "Which method of a .pte; else the entry's name (default: main)")
            ->type_name("NAME");
        command.add_option("--header", options_.header, "Also write a C header that embeds it, or x.d.ts its types")
            ->type_name("FILE");
    }

    void add_check() {
        CLI::App& command = add_command("check", "Report a program's errors", check);
        add_file(command, "A .weft source");
        add_target(command, "Also generate code for these, to learn what they refuse");
        add_compiling(command, "Also check a specialised variant");
    }

    void add_emit() {
        CLI::App& command = add_command("emit", "Print what the compiler makes of a program", emit);
        command.add_option("WHAT", options_.listing, "The form to print")
            ->required()
            ->type_name("")
            ->check(CLI::IsMember(
                {"gradient", "graph", "schedule", "price", "candidates", "ir", "asm", "ptx", "spirv", "wgsl"}));
        const std::vector<std::string_view> passes = graph_pass_names();
        command.add_option("--after", options_.last_pass, "Show the graph after this pass, not after all")
            ->type_name("PASS")
            ->check(CLI::IsMember(std::vector<std::string>(passes.begin(), passes.end())).description(""));
        add_file(command, "A .weft source");
        command.add_option("--target", options_.targets, "Default: this CPU, or what WHAT implies")
            ->type_name("NAME[:LEVEL]");
        add_compiling(command, "Show the variant for these sizes");
        add_gradients_of(command);
    }

    void add_fmt() {
        CLI::App& command = add_command("fmt", "Lay out source files, in place", format_files);
        command.add_option("FILE", options_.files_to_format, "Sources or .schedule files; '-' is the standard input")
            ->required()
            ->type_name("");
        command.add_flag("--check", options_.check_only, "Change nothing, and name the files that would change");
    }

    CLI::App app_{"Weft compiles image and tensor pipelines, and kernels, for CPUs and GPUs.", "weft"};
    CommandLine result_;
    Options& options_ = result_.options;
    std::vector<std::string> assignments_;
    std::vector<std::string> shapes_;
};

}  // namespace

CommandLine parse_command_line(int count, char** words) { return Parser().parse(count, words); }

}  // namespace weft::tools
