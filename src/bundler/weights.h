// Finds the arrays that a program loads, and packs them as its bundle's weights.
#pragma once

#include <mutex>

#include "bundle/description.h"
#include "bundler/safetensors.h"
#include "compiler/graph/entry.h"

namespace weft {

/// A program's weights files, each opened once, and what has been packed from them. Threads may share it.
class WeightStore {
  public:
    /// These then stand for the file of that path, as the weights of a model do. They came from `origins`.
    void hold(const std::string& path, Tensors tensors, const std::vector<std::string>& origins);

    /// Holds each `load` of the entry against its file.
    Status check(const Sources& sources, const graph::Entry& entry);

    /// The array of a stage that is `stored`, as its file has it.
    Result<Tensor> read(const graph::Stage& stage);

    /// Copies each file's arrays into memory, now or when it is first opened. A program that is compiled again
    /// later then has the same weights, whatever becomes of its files.
    void keep_copies();

    /// Gives each constant of the bundle its place, and returns the weights: a safetensors file. Bundles that read the
    /// same constants share them.
    Result<SharedBytes> link(bundle::Bundle& bundle);

    /// The files that have been read from disk.
    std::vector<std::string> paths();

  private:
    /// The caller holds the lock.
    Result<Tensor> find(const bundle::Constant& constant);

    std::mutex mutex_;
    bool keeps_copies_ = false;
    std::map<std::string, Tensors> files_;
    std::vector<std::string> paths_;
    std::map<std::vector<bundle::Constant>, SharedBytes> packed_;
};

/// Reads all of what `link` returned, and holds it against the hash at its start.
bool is_undamaged(const SharedBytes& weights);

}  // namespace weft
