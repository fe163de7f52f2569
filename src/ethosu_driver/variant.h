// Reads and checks an `ethosu` variant's functions. Nothing in a bundle is taken on trust.
#pragma once

#include "bundle/ethosu_launch.h"
#include "weft/weft_ethosu.h"

namespace weft::ethosu {

/// The runtime may be a later one, with longer structs.
template <typename Info>
const Info& item(const Info* list, uint32_t index) {
    return *reinterpret_cast<const Info*>(reinterpret_cast<const char*>(list) + size_t{index} * list->size);
}

/// The modules and functions at its start that are machine code.
weft_code cpu_code_of(const weft_code& code);

/// One function. At most one of `run` and `copy` is set; with neither, it is machine code.
struct Phase {
    const bundle::EthosuRun* run;
    const bundle::EthosuCopy* copy;
    weft_ethosu_model model;  ///< Of a run, without its specs.
    const uint8_t* specs;     ///< As the bundle packs them.
};

/// Fails with WEFT_INVALID_BUNDLE. A copy that passes stays inside its run's region, and so does a run's stream.
weft_status read_phase(const weft_code& code, uint32_t function, Phase& phase, weft_error* error);

/// Fills in the `model.spec_count` specs of a run that has been read.
void unpack_specs(const Phase& phase, weft_ethosu_spec* specs);

}  // namespace weft::ethosu
