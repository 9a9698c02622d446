// Hooks Rootward into the tool that has loaded the plugin. This is all that needs LLVM's C++ interface.
//
// Clang's optimizer takes a reference for a fixed address, so it must not see the module. At the start of
// its pipeline the plugin sets the module aside and leaves an empty one. In place of the back end it then
// compiles what it set aside. Every other way out of clang is refused, so no unmanaged code is ever written.

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Plugins/PassPlugin.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/Signals.h>
#include <llvm/Target/TargetMachine.h>

#include <list>

using namespace llvm;

static_assert(LLVM_PLUGIN_API_VERSION == 2, "host.rs describes the plugin in this version");

struct Bytes {
  const char *data;
  size_t size;
};

// The same as `Action` in requests.rs.
enum class Action { Compile, Rewrite, Check, CheckForRewrite };

extern "C" bool rootward_plugin_serve(Action, Bytes name, Bytes bitcode, Bytes flags, raw_ostream *output);

namespace {

// The named metadata that holds the bitcode of the module that was set aside.
constexpr StringLiteral SetAside = "rootward.set_aside";
constexpr StringLiteral OnlyObjects = "compile with -c, and without -flto, -emit-llvm, -save-temps or "
                                      "-fno-integrated-as; give llc -filetype=obj";

// `-rootward-NAME`, which stands for the command's `--NAME`.
struct Option {
  std::string name, spelling, help;
  cl::list<std::string> values;

  Option(StringRef name, StringRef help)
      : name(name), spelling("rootward-" + this->name), help(help),
        values(StringRef(spelling), cl::desc(this->help), cl::ValueOptional) {}
};

// Never freed, since LLVM keeps pointers to the options.
std::list<Option> &options = *new std::list<Option>;

// Whether the host is a tool such as opt or llc, whose user lists the passes.
bool takesPipeline() { return cl::getRegisteredOptions().count("passes"); }

void refuse(const Module &module, const Twine &cause, const Twine &remedy) {
  // Unlike clang, such a tool would leave its output behind. The handlers remove it.
  if (takesPipeline())
    sys::RunInterruptHandlers();
  module.getContext().emitError("rootward: " + module.getModuleIdentifier() + ": " + cause + "; " + remedy);
  if (takesPipeline())
    exit(1);
}

std::string bitcodeOf(const Module &module) {
  std::string bitcode;
  raw_string_ostream stream(bitcode);
  WriteBitcodeToFile(module, stream, /*ShouldPreserveUseListOrder=*/true);
  return bitcode;
}

bool serve(Action action, const Module &module, const std::string &bitcode, std::string flags,
           raw_ostream &output) {
  for (const Option &option : options)
    for (const std::string &value : option.values)
      flags += "--" + option.name + (value.empty() ? "" : "=" + value) + '\0';
  auto lend = [](const std::string &text) { return Bytes{text.data(), text.size()}; };
  if (rootward_plugin_serve(action, lend(module.getModuleIdentifier()), lend(bitcode), lend(flags), &output))
    return true;
  refuse(module, "the module is refused", "see above");
  return false;
}

// Empties a module, and frees the names of its types for another module of the same context.
void clear(Module &module) {
  for (StructType *type : module.getIdentifiedStructTypes())
    type->setName("");
  for (GlobalValue &global : module.global_values())
    if (auto *object = dyn_cast<GlobalObject>(&global))
      object->setComdat(nullptr);
  module.dropAllReferences();
  for (GlobalValue &global : make_early_inc_range(module.global_values())) {
    global.removeDeadConstantUsers();
    global.eraseFromParent();
  }
  for (NamedMDNode &node : make_early_inc_range(module.named_metadata()))
    module.eraseNamedMetadata(&node);
  module.getComdatSymbolTable().clear();
  module.setModuleInlineAsm("");
}

// Gives `module` the contents of some bitcode.
void replace(Module &module, const std::string &bitcode) {
  clear(module);
  std::string name = module.getModuleIdentifier();
  std::unique_ptr<Module> parsed = cantFail(parseBitcodeFile({bitcode, name}, module.getContext()));
  module = std::move(*parsed);
  // Assignment leaves the comdats behind.
  for (GlobalObject &object : module.global_objects())
    if (const Comdat *old = object.getComdat()) {
      object.setComdat(module.getOrInsertComdat(old->getName()));
      object.getComdat()->setSelectionKind(old->getSelectionKind());
    }
}

// A pass that `opt -passes=` can name.
struct NamedPass : PassInfoMixin<NamedPass> {
  Action action;

  explicit NamedPass(Action action) : action(action) {}
  static bool isRequired() { return true; }

  PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
    std::string result;
    raw_string_ostream stream(result);
    if (!serve(action, module, bitcodeOf(module), "", stream) || action != Action::Rewrite)
      return PreservedAnalyses::all();
    replace(module, result);
    return PreservedAnalyses::none();
  }
};

struct SetAsidePass : PassInfoMixin<SetAsidePass> {
  static bool isRequired() { return true; }

  PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
    if (module.getNamedMetadata(SetAside))
      return PreservedAnalyses::all();
    LLVMContext &context = module.getContext();
    MDString *bitcode = MDString::get(context, bitcodeOf(module));
    clear(module);
    module.getOrInsertNamedMetadata(SetAside)->addOperand(MDNode::get(context, bitcode));
    // For a host that gets past the refusals below, and runs a back end without asking the plugin.
    module.setModuleInlineAsm(".error \"rootward: this tool does not let the plugin write the object\"");
    return PreservedAnalyses::none();
  }
};

bool parsePass(StringRef name, ModulePassManager &passes, ArrayRef<PassBuilder::PipelineElement>) {
  auto action = StringSwitch<std::optional<Action>>(name)
                    .Case("rootward-rewrite", Action::Rewrite)
                    .Case("rootward-check", Action::Check)
                    .Case("rootward-check<rewrite>", Action::CheckForRewrite)
                    .Default(std::nullopt);
  if (action)
    passes.addPass(NamedPass(*action));
  return action.has_value();
}

// The passes of a sanitizer or a profiler have seen only the empty module, so the program would silently lack
// their checks and counters.
void watchPass(StringRef pass, Any unit) {
  const Module *const *module = any_cast<const Module *>(&unit);
  if (!module)
    return;
  if (pass.contains("BitcodeWriter") || pass == "EmbedBitcodePass" || pass == "PrintModulePass")
    refuse(**module, "the plugin writes only objects, since IR has no GC map", OnlyObjects);
  const char *instrumenting[] = {"Sanitizer", "PGOInstrumentation", "InstrProfiling", "GCOV", "SampleProfile"};
  if (any_of(instrumenting, [&](StringRef part) { return pass.contains(part); }))
    refuse(**module, pass + " cannot run on managed code", "drop the flag that asks for it");
}

} // namespace

extern "C" void rootward_host_add_option(Bytes name, Bytes help) {
  options.emplace_back(StringRef(name.data, name.size), StringRef(help.data, help.size));
}

extern "C" void rootward_host_write(raw_ostream *stream, Bytes bytes) {
  stream->write(bytes.data, bytes.size);
}

extern "C" void rootward_host_register_passes(PassBuilder &builder) {
  builder.registerPipelineParsingCallback(parsePass);
  if (takesPipeline())
    return;
  builder.registerPipelineStartEPCallback(
      [](ModulePassManager &passes, OptimizationLevel) { passes.addPass(SetAsidePass()); });
  if (PassInstrumentationCallbacks *callbacks = builder.getPassInstrumentationCallbacks())
    callbacks->registerBeforeNonSkippedPassCallback(watchPass);
}

// Always returns true, which keeps the host's own back end from running.
extern "C" bool rootward_host_before_back_end(Module &module, TargetMachine &machine, CodeGenFileType type,
                                              raw_pwrite_stream &output) {
  if (module.getContext().getDiagHandlerPtr()->HasErrors)
    return true;
  if (type == CodeGenFileType::AssemblyFile) {
    refuse(module, "the plugin writes only objects, since assembly has no GC map", OnlyObjects);
  } else if (machine.getCodeModel() != CodeModel::Small) {
    refuse(module, "the plugin has only the small code model", "drop the flag that asks for another");
  } else {
    const NamedMDNode *setAside = module.getNamedMetadata(SetAside);
    std::string bitcode =
        setAside ? cast<MDString>(setAside->getOperand(0)->getOperand(0))->getString().str() : bitcodeOf(module);
    std::string flags = "-O" + std::to_string(static_cast<int>(machine.getOptLevel())) + '\0';
    flags += "--target=" + machine.getTargetTriple().str() + '\0';
    flags += "--cpu=" + machine.getTargetCPU().str() + '\0';
    flags += "--features=" + machine.getTargetFeatureString().str() + '\0';
    serve(Action::Compile, module, bitcode, flags, output);
  }
  return true;
}
