#include "ethosu/registers.h"

#include "ethosu/u85.h"

namespace weft::ethosu {

bool Registers::exists(Product product, Opcode opcode) {
    using enum Opcode;
    constexpr uint8_t kOlder = 1, kNewer = 2;
    struct Owners {
        uint8_t by_slot[kShort + kLong];
    };
    constexpr auto kIsInRange = [](Opcode code) {
        return (code >= IfmPadTop && code < IfmPadTop + kShort) || (code >= IfmBase0 && code < IfmBase0 + kLong);
    };
    static constexpr Owners kOwners = [=] {
#define WEFT_CODE(name, code) static_cast<Opcode>(code),
        constexpr Opcode kShared[] = {WEFT_ETHOSU_OPCODES(WEFT_CODE)}, kAdded[] = {WEFT_U85_OPCODES(WEFT_CODE)};
#undef WEFT_CODE
        Owners owners = {};
        for (const Opcode code : kShared) {
            const bool is_dropped =
                code == IfmIbEnd || code == ParallelMode || code == Ifm2Scalar || code == Ifm2IbStart;
            if (kIsInRange(code)) owners.by_slot[slot_of(code)] = is_dropped ? kOlder : kOlder | kNewer;
        }
        for (const Opcode code : kAdded) {
            if (kIsInRange(code)) owners.by_slot[slot_of(code)] |= kNewer;
        }
        return owners;
    }();
    return kIsInRange(opcode) && (kOwners.by_slot[slot_of(opcode)] & (product == Product::U85 ? kNewer : kOlder)) != 0;
}

}  // namespace weft::ethosu
