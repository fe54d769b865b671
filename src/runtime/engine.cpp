#include "tensorkiln/engine.h"

#include "runtime/execution.h"

namespace tensorkiln {

Context::Context(std::unique_ptr<Execution> execution) : execution_(std::move(execution)) {}
Context::Context(Context&& other) noexcept = default;
Context& Context::operator=(Context&& other) noexcept = default;
Context::~Context() = default;

void Context::bind(std::string_view name, const TensorView& tensor) {
  execution_->bind(execution_->port(name), tensor);
}

void Context::run(void* stream) { execution_->run(stream); }

void Context::check_errors() { execution_->executor().check_errors(); }

std::vector<std::int64_t> Context::shape(std::string_view name) const {
  return execution_->shape(execution_->port(name));
}

Engine::Engine(std::shared_ptr<const CompiledModel> model) : model_(std::move(model)) {}

void Engine::save(const std::filesystem::path& path) const { model_->save(path); }

const std::vector<TensorInfo>& Engine::inputs() const { return model_->inputs(); }
const std::vector<TensorInfo>& Engine::outputs() const { return model_->outputs(); }
const std::map<std::string, std::string>& Engine::metadata() const {
  return model_->data().metadata;
}
std::vector<std::string> Engine::requirements() const { return model_->requirements(); }
Device Engine::device() const { return model_->device(); }

Context Engine::context() const { return Context(std::make_unique<Execution>(model_)); }

}  // namespace tensorkiln
