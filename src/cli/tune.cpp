#include "cli/command.h"
#include "compiler/compiler.h"

namespace tensorkiln::cli {

Report tune(const Arguments& arguments) {
  // Naming the target makes a missing GPU an error, and not a reason to save a CPU engine instead.
  Options options = arguments.options;
  if (options.target == "auto") options.target = read_engine_file(arguments.engine).target;
  const auto model = load(arguments.engine, options);
  const std::size_t choices = model->built().choices().size();
  const std::string& path = arguments.output.empty() ? arguments.engine : arguments.output;
  model->save(path);

  const std::string device = to_string(model->device());
  return {fmt::format("wrote {} with {} tuned choices for {}\n", path, choices, device),
          {{"path", path}, {"device", device}, {"choices", choices}}};
}

}  // namespace tensorkiln::cli
