#include "targets/tensorrt/files.h"

#include <cctype>

#include "targets/tensorrt/target.h"

namespace tensorkiln::tensorrt {
namespace {

std::string for_the_shell(const std::string& word) {
  const bool is_plain = all_of(word, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || contains(std::string_view("_-./=:,"), letter);
  });
  if (is_plain) return word;
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

void add_shapes(const Part& part, std::vector<std::string>& words) {
  for (const auto& [option, sizes] :
       {std::pair("min", &Profile::min), std::pair("opt", &Profile::opt),
        std::pair("max", &Profile::max)}) {
    std::vector<std::string> shapes;
    for (std::size_t i = 0; i < part.inputs.size(); ++i) {
      if (is_static(part.inputs[i].type.shape)) continue;
      shapes.push_back(
          fmt::format("{}:{}", part.inputs[i].name, fmt::join(part.profiles[i].*sizes, "x")));
    }
    if (shapes.empty()) return;
    words.push_back(fmt::format("--{}Shapes={}", option, fmt::join(shapes, ",")));
  }
}

std::string command_for(const CompiledModel& model, const Release& release, const Part& part,
                        std::filesystem::path path) {
  std::vector<std::string> words{release.is_rtx ? "tensorrt_rtx" : "trtexec",
                                 "--onnx=" + path.string()};
  words.push_back("--saveEngine=" + path.replace_extension(".plan").string());
  add_shapes(part, words);
  const std::int64_t mebibytes = model.options().workspace >> 20;
  words.push_back(fmt::format(
      "{}{}", release.has("8.4") ? "--memPoolSize=workspace:" : "--workspace=", mebibytes));
  if (!release.has("9.0")) {
    if (part.uses_fp16) words.emplace_back("--fp16");
    if (part.uses_int8) words.emplace_back("--int8");
  } else if (!release.has("11.0")) {
    words.emplace_back("--stronglyTyped");
  }
  if (release.has("7.1") && !model.data().numerics.tf32) words.emplace_back("--noTF32");
  return fmt::format("{}", fmt::join(map(words, for_the_shell), " "));
}

/// Before 9.0 a program gives and gets int32 where the model has int64, which is no gap.
bool is_whole(const Graph& model, const std::vector<Part>& parts) {
  const auto is_models = [&](const Binding& input) {
    return input.value && model.producer(*input.value) == nullptr;
  };
  return parts.size() == 1 && all_of(parts[0].inputs, is_models) &&
         all_of(model.outputs, [&](const Port& port) {
           return any_of(parts[0].outputs, [&](const Binding& x) { return x.value == port.value; });
         });
}

}  // namespace

bool is_plan_name(const std::filesystem::path& path) {
  return path.extension() == ".plan" || path.extension() == ".engine";
}

std::vector<WrittenFile> write_files(const CompiledModel& model,
                                     const std::filesystem::path& path) {
  const auto* partitions = dynamic_cast<const Partitions*>(model.routines().delegate.get());
  TK_REQUIRE(InputError, partitions != nullptr, "the engine is for {}, not for TensorRT",
             model.target().name());
  const std::vector<Part>& parts = partitions->parts();
  TK_REQUIRE(UnsupportedError, !parts.empty(), "no part of the model is in TensorRT:\n  {}",
             partitions->reason(iota(-1, std::ssize(model.graph().origins))));
  if (!is_whole(model.graph(), parts)) {
    Log{model.options()}(LogLevel::warning,
                         "The files are only TensorRT's part of the model; its plan has the rest.");
  }
  return map(iota(0, std::ssize(parts)), [&](std::int64_t number) {
    WrittenFile file{path, ""};
    if (parts.size() > 1) {
      file.path.replace_extension(fmt::format(".{}{}", number, path.extension().string()));
    }
    if (is_plan_name(path)) {
      write_atomically(file.path, {partitions->plan(parts[number]).bytes});
    } else {
      onnx_export::save(parts[number].onnx, file.path);
      file.command = command_for(model, partitions->release(), parts[number], file.path);
    }
    return file;
  });
}

}  // namespace tensorkiln::tensorrt
