// The stages that the NPU computes in one run, as one TOSA graph.
#pragma once

#include <set>

#include "tosa/space.h"

namespace weft::tosa {

/// What all the streams of a pipeline ask of its stages.
class Stages {
  public:
    Stages(Pipeline& normalised, const graph::Entry& checked, const FindWeights& find_weights)
        : pipeline(normalised), constants(normalised, find_weights), checked_(checked) {}

    Pipeline& pipeline;
    Constants constants;
    std::map<StageId, Interval> ranges;  ///< Of the stages that have been lowered.

    /// Looks through a stage that only cuts another to a shape, to extend it.
    StageId source_of(StageId id) const;
    /// The stages that it reads, or changes.
    const std::set<StageId>& sources_of(StageId id);
    /// The part of it that a run needs. Throws `Refusal` if that is not known.
    Area area_of(StageId id);

  private:
    const graph::Entry& checked_;
    std::map<StageId, std::set<StageId>> sources_;
};

/// Its methods throw `Refusal`.
class Stream {
  public:
    explicit Stream(Stages& stages) : stages_(stages), arithmetic_(graph_) {}

    /// What it reads and the stream has not computed becomes an input.
    void compute(StageId id);
    void forget(StageId id) { arrays_.erase(id); }
    /// Adds an output.
    void give_out(StageId id, const Area& area);

    /// Those that the outputs need, in the graph's order.
    std::vector<StageId> inputs() const;
    std::string serialised() const { return serialise(graph_, outputs_); }

  private:
    const Array& array_of(StageId id);

    Stages& stages_;
    Graph graph_;
    Arithmetic arithmetic_;
    std::map<StageId, Array> arrays_;
    std::map<TensorId, StageId> inputs_;
    std::vector<TensorId> outputs_;
};

}  // namespace weft::tosa
