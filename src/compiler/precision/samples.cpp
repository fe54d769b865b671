#include "compiler/precision/samples.h"

#include <algorithm>
#include <string>

#include "ops/movement.h"

namespace tensorkiln {
namespace {

Tensor owned_copy(const Tensor& tensor, DType dtype) {
  Tensor result = Tensor::empty(dtype, tensor.sizes);
  copy(tensor, result);
  return result;
}

Tensor read_input(const Graph& graph, const Sample& sample, std::size_t place) {
  const Port& port = graph.inputs()[place];
  const Type& type = graph.type(port.value);
  auto found = sample.find(port.name);
  if (found == sample.end()) found = sample.find(std::to_string(place));
  TK_REQUIRE(InputError, found != sample.end(), "it has no input '{}', only: {}", port.name,
             fmt::join(map(sample, [](const auto& item) { return item.first; }), ", "));
  TensorView view = found->second;
  TK_REQUIRE(InputError, view.device == Device{}, "input '{}' must be in host memory", port.name);
  TK_REQUIRE(InputError, view.data != nullptr || contains(view.shape, 0),
             "input '{}': its data is a null pointer", port.name);
  TK_REQUIRE(InputError, is_float(view.dtype) == is_float(type.dtype),
             "input '{}': expected type {}, got {}", port.name, type.dtype, view.dtype);
  if (std::ssize(view.shape) + 1 == type.rank()) {
    view.shape.insert(view.shape.begin(), 1);
    if (!view.strides.empty()) view.strides.insert(view.strides.begin(), 0);
  }
  const auto fits = [](std::int64_t size, const Dim& dim) {
    return size >= dim.bounds().min && size <= dim.bounds().max;
  };
  TK_REQUIRE(
      InputError,
      std::ssize(view.shape) == type.rank() &&
          (type.rank() == 0 ||
           std::equal(view.shape.begin() + 1, view.shape.end(), type.shape.begin() + 1, fits)),
      "input '{}': expected {}, got the shape {}", port.name, type.text(), found->second.shape);
  return owned_copy(Tensor::borrow(view), type.dtype);
}

/// Makes batches of the tuned size out of the items of samples that have another.
class Regrouper {
 public:
  Regrouper(const Graph& graph, const BatchVisitor& visit) : graph_(graph), visit_(visit) {}

  void add(const Tensors& sample) {
    const Ints places = iota(0, std::ssize(sample));
    const auto misfit = std::find_if(places.begin(), places.end(), [&](std::int64_t i) {
      return sample[i].rank() > 0 && (sample[i].sizes[0] < shape(i)[0].bounds().min ||
                                      sample[i].sizes[0] > shape(i)[0].bounds().max);
    });
    if (misfit == places.end()) return visit_(sample);
    const std::int64_t count = sample[*misfit].sizes[0];
    const Dim& batch = shape(*misfit)[0];
    Ints batched = places;
    std::erase_if(batched, [&](std::int64_t i) {
      return sample[i].rank() == 0 || shape(i)[0] != batch || sample[i].sizes[0] != count;
    });
    for (std::int64_t index = 0; index < count; ++index) {
      Tensors item = sample;
      for (const std::int64_t i : batched) item[i] = ops::Slice{0, index, 1}.evaluate({sample[i]});
      const auto sizes = [](const Tensor& tensor) { return tensor.sizes; };
      if (!items_.empty() && map(item, sizes) != map(items_[0], sizes)) flush();
      items_.push_back(std::move(item));
      batched_ = batched;
      size_ = batch.opt();
      if (std::ssize(items_) >= size_) flush();
    }
    // The other inputs belong to this sample alone.
    if (batched != places) flush();
  }

  void flush() {
    if (items_.empty()) return;
    Tensors batch = items_[0];
    for (const std::int64_t i : batched_) {
      batch[i] = ops::Concat{0}.evaluate(
          map(iota(0, size_), [&](std::int64_t row) { return items_[row % items_.size()][i]; }));
    }
    items_.clear();
    visit_(batch);
  }

 private:
  const Shape& shape(std::int64_t input) const {
    return graph_.type(graph_.inputs()[input].value).shape;
  }

  const Graph& graph_;
  const BatchVisitor& visit_;
  std::vector<Tensors> items_;
  Ints batched_;
  std::int64_t size_ = 0;
};

}  // namespace

void read_samples(const Graph& graph, const std::function<std::optional<Sample>()>& next,
                  const BatchVisitor& visit) {
  bool any = false;
  const BatchVisitor counted = [&](const Tensors& batch) {
    any = true;
    visit(batch);
  };
  Regrouper regrouper(graph, counted);
  for (int number = 0; const std::optional<Sample> sample = next(); ++number) {
    try {
      regrouper.add(map(iota(0, std::ssize(graph.inputs())),
                        [&](std::int64_t place) { return read_input(graph, *sample, place); }));
    } catch (const InputError& error) {
      fail<InputError>("calibration sample {}: {}", number, error.what());
    }
  }
  regrouper.flush();
  TK_REQUIRE(InputError, any, "calibration has no samples");
}

}  // namespace tensorkiln
