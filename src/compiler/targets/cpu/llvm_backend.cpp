#include "compiler/targets/cpu/llvm_backend.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>

#include <memory>
#include <mutex>

#include "support/check.h"

namespace weft::cpu {
namespace {

/// The text is vectorised and simplified already. These passes build SSA and share and hoist what the emitter repeats.
/// InstCombine is left out: it is slow, and undoes shuffles and mask types that were chosen for the machine.
constexpr const char* kPasses =
    "function(sroa,early-cse<memssa>,adce,simplifycfg,loop-mssa(licm),early-cse<memssa>,adce,simplifycfg),globaldce";

template <auto kDispose>
struct Disposer {
    void operator()(auto* handle) const { kDispose(handle); }
};

template <typename Handle, auto kDispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Disposer<kDispose>>;

/// LLVM refuses only what Weft wrote wrongly.
void require(bool succeeded, char* message) {
    const Owned<char*, LLVMDisposeMessage> owned(message);
    if (!succeeded) WEFT_UNREACHABLE(message);
}

void register_targets() {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeARMTargetInfo();
    LLVMInitializeARMTarget();
    LLVMInitializeARMTargetMC();
    LLVMInitializeARMAsmPrinter();
    LLVMInitializeWebAssemblyTargetInfo();
    LLVMInitializeWebAssemblyTarget();
    LLVMInitializeWebAssemblyTargetMC();
    LLVMInitializeWebAssemblyAsmPrinter();
}

LLVMTargetMachineRef create_target_machine(const Machine& machine) {
    static std::once_flag registered;
    std::call_once(registered, register_targets);

    LLVMTargetRef target = nullptr;
    char* message = nullptr;
    const bool found = LLVMGetTargetFromTriple(machine.triple, &target, &message) == 0;
    require(found, message);
    // AArch64's usual model addresses data by 4 KiB pages, and an image need not start on one.
    const LLVMCodeModel model = machine.is_aarch64() ? LLVMCodeModelTiny : LLVMCodeModelSmall;
    // Thumb's usual position-independent code holds its addresses among its instructions.
    const LLVMRelocMode relocation = machine.architecture == Architecture::Thumb ? LLVMRelocROPI : LLVMRelocPIC;
    return LLVMCreateTargetMachine(target, machine.triple, machine.processor, machine.llvm_features,
                                   LLVMCodeGenLevelDefault, relocation, model);
}

LLVMModuleRef parse(LLVMContextRef context, const std::string& text) {
    LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRange(text.c_str(), text.size(), "weft", 1);
    LLVMModuleRef module = nullptr;
    char* message = nullptr;
#if LLVM_VERSION_MAJOR >= 22
    const bool parsed = LLVMParseIRInContext2(context, buffer, &module, &message) == 0;
    LLVMDisposeMemoryBuffer(buffer);
#else
    const bool parsed = LLVMParseIRInContext(context, buffer, &module, &message) == 0;
#endif
    require(parsed, message);
    return module;
}

/// The same code runs on Windows, where a stack grows one guard page at a time and nothing below its top is safe.
void keep_windows_stack_rules(LLVMModuleRef module) {
    constexpr std::string_view kNoRedZone = "noredzone";
    LLVMAttributeRef no_red_zone = LLVMCreateEnumAttribute(
        LLVMGetModuleContext(module), LLVMGetEnumAttributeKindForName(kNoRedZone.data(), kNoRedZone.size()), 0);
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function != nullptr;
         function = LLVMGetNextFunction(function)) {
        if (LLVMIsDeclaration(function) != 0) continue;
        LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, no_red_zone);
        LLVMAddTargetDependentFunctionAttr(function, "probe-stack", "inline-asm");
    }
}

void optimise(LLVMModuleRef module, LLVMTargetMachineRef target_machine) {
    char* message = nullptr;
    const bool valid = LLVMVerifyModule(module, LLVMReturnStatusAction, &message) == 0;
    require(valid, message);

    const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(LLVMCreatePassBuilderOptions());
    if (LLVMErrorRef error = LLVMRunPasses(module, kPasses, target_machine, options.get())) {
        const Owned<char*, LLVMDisposeErrorMessage> reason(LLVMGetErrorMessage(error));
        WEFT_UNREACHABLE(reason.get());
    }
}

}  // namespace

std::string run_llvm(const std::string& module_text, const Machine& machine, Output output) {
    const Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine> target_machine(create_target_machine(machine));
    const Owned<LLVMContextRef, LLVMContextDispose> context(LLVMContextCreate());
    const Owned<LLVMModuleRef, LLVMDisposeModule> module(parse(context.get(), module_text));
    const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(LLVMCreateTargetDataLayout(target_machine.get()));
    LLVMSetTarget(module.get(), machine.triple);
    LLVMSetModuleDataLayout(module.get(), layout.get());
    if (machine.is_x86()) keep_windows_stack_rules(module.get());
    optimise(module.get(), target_machine.get());

    LLVMMemoryBufferRef buffer = nullptr;
    char* message = nullptr;
    const LLVMCodeGenFileType type = output == Output::Object ? LLVMObjectFile : LLVMAssemblyFile;
    const bool emitted =
        LLVMTargetMachineEmitToMemoryBuffer(target_machine.get(), module.get(), type, &message, &buffer) == 0;
    require(emitted, message);
    const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> owned(buffer);
    return {LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

}  // namespace weft::cpu
