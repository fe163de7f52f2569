/* libweft_executorch, which registers as ExecuTorch's "EthosUBackend" when it is linked; see docs/executorch.md.
 * A program needs this header only to choose the platform or its settings.
 */
#ifndef WEFT_EXECUTORCH_H
#define WEFT_EXECUTORCH_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include "weft_ethosu.h"

#ifdef __cplusplus
extern "C" {
#endif

/* For the methods that are loaded from now on; not while another thread loads one. Both must outlive those loads.
 * A NULL `driver` means the NPU, or the simulator on a computer that has none. `native` may be NULL. */
WEFT_API void weft_executorch_use(const weft_driver* driver, const weft_ethosu_native* native);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */
#endif
