#include "cli/outputs.h"

#include <fmt/core.h>

#include "job/program_file.h"

namespace weft::tools {
namespace {

/// A heading, then a line for each row.
void print_array(const std::string& name, const arrays::Array& array) {
    fmt::print("{}: {}\n", name, arrays::describe(array.type, array.shape));
    const size_t row_length = array.shape.empty() ? 1 : array.shape.back();
    for (size_t i = 0; i < array.size(); ++i) {
        fmt::print("{}{}", array.get(i).to_string(), (i + 1) % row_length == 0 ? '\n' : ' ');
    }
}

/// Returns the metadata that a result may take: that of the input which it replaces, or else of every input image.
std::vector<arrays::Metadata> origins_of(const Argument& result, const Call& call) {
    std::vector<arrays::Metadata> origins;
    for (const Argument& input : call.arguments) {
        if (input.metadata.is_empty()) continue;
        if (&input == &result || same_file(input.source, result.destination)) return {input.metadata};
        origins.push_back(input.metadata);
    }
    return origins;
}

}  // namespace

Result<Outputs> Outputs::open(const Call& call, bool lossy) {
    Outputs outputs;
    for (size_t index = 0; index < call.arguments.size(); ++index) {
        const Status added = outputs.add(index, call, lossy);
        if (!added) return about(call.arguments[index].name, added.error());
    }
    return outputs;
}

Status Outputs::add(size_t parameter, const Call& call, bool lossy) {
    const Argument& argument = call.arguments[parameter];
    const std::string& path = argument.destination;
    if (path == "-") printed_.push_back({parameter, argument.name});
    if (path == "-" || path.empty()) return Ok{};

    arrays::Destination destination =
        WEFT_TRY(arrays::Destination::choose(path, argument.signature, argument.value.shape));
    destination.lossy = lossy;
    destination.deep_image = call.deep_images;
    destination.origins = origins_of(argument, call);
    PendingFile file = WEFT_TRY(PendingFile::create(path));
    for (size_t other = 0; other < files_.size(); ++other) {
        if (file.collides_with(files_[other]))
            return Error{fmt::format("{} goes to '{}' too", saved_[other].name, path)};
    }
    saved_.push_back({parameter, argument.name, std::move(destination)});
    files_.push_back(std::move(file));
    return Ok{};
}

Status Outputs::save(const std::vector<arrays::Array>& results) {
    std::string notes;
    for (size_t index = 0; index < saved_.size(); ++index) {
        const auto& [parameter, name, destination] = saved_[index];
        const Result<size_t> clamped = destination.write(results[parameter], files_[index]);
        if (!clamped) return about(name, clamped.error());
        if (*clamped == 0) continue;
        notes += fmt::format("note: {}: {} of {} values lay outside 0..1, and are clamped in '{}'\n", name, *clamped,
                             results[parameter].size(), destination.path);
    }
    WEFT_TRY(PendingFile::commit(files_));
    fmt::print(stderr, "{}", notes);
    for (const Output& output : printed_) print_array(output.name, results[output.parameter]);
    return Ok{};
}

}  // namespace weft::tools
