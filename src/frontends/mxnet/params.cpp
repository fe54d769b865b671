#include "frontends/mxnet/params.h"

#include <cstring>

#include "frontends/common/file_format.h"
#include "support/file.h"
#include "support/limits.h"
#include "support/text.h"

namespace tensorkiln::frontends::mxnet {
namespace {

constexpr std::uint32_t kVersion1 = 0xf993fac8;
constexpr std::uint32_t kVersion2 = 0xf993fac9;
constexpr std::uint32_t kVersion3 = 0xf993faca;
constexpr std::size_t kBytesBetweenReleases = 16 << 20;

enum Storage : std::uint8_t { kDense = 0, kSparseRows = 1, kCompressedRows = 2 };

/// `limit + 1` if the array is larger than that.
std::int64_t bytes_within(DType dtype, const Ints& sizes, std::int64_t limit) {
  if (contains(sizes, 0)) return 0;
  std::int64_t bytes = bytes_of(dtype);
  for (const std::int64_t size : sizes) {
    if (size > limit / bytes) return limit + 1;
    bytes *= size;
  }
  return bytes;
}

class ParamsReader {
 public:
  explicit ParamsReader(const MappedFile& file) : file_(file), rest_(file.bytes()) {}

  NamedArrays read() {
    take(2 * sizeof(std::uint64_t));  // The signature and a reserved word.
    std::vector<std::optional<Tensor>> tensors;
    for (auto count = number<std::uint64_t>(); tensors.size() < count;) {
      place_ = fmt::format("array {} of {}", tensors.size() + 1, count);
      TK_REQUIRE(FormatError, std::ssize(tensors) < limits::kNodes,
                 "it has more than {} arrays, which is the limit", limits::kNodes);
      tensors.push_back(array());
    }
    place_ = "the arrays' names";
    const auto names = number<std::uint64_t>();
    TK_REQUIRE(FormatError, names == 0 || names == tensors.size(),
               "it is damaged: it has {} names for {} arrays", names, tensors.size());
    NamedArrays arrays;
    for (std::optional<Tensor>& tensor : tensors) {
      const std::string_view name = names == 0 ? "" : take(number<std::uint64_t>());
      if (tensor) arrays.push_back({std::string(name), std::move(*tensor)});
    }
    return arrays;
  }

 private:
  void expect(bool condition, std::string_view what) const {
    TK_REQUIRE(FormatError, condition, "it is damaged: {} has {}", place_, what);
  }

  std::string_view take(std::uint64_t count) {
    TK_REQUIRE(FormatError, count <= rest_.size(), "it is cut short after {} bytes, within {}",
               file_.bytes().size(), place_);
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class T>
  T number() {
    T value{};
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  template <class Size>
  Ints sizes(std::int64_t rank) {
    expect(rank >= 0 && rank <= limits::kStoredAxes, "an impossible number of axes");
    return map(iota(0, rank), [&](std::int64_t) -> std::int64_t { return number<Size>(); });
  }

  Ints shape() { return sizes<std::int64_t>(number<std::int32_t>()); }

  DType dtype() {
    const std::optional<DType> type = dtype_of_flag(number<std::int32_t>());
    expect(type.has_value(), "an unknown type");
    return *type;
  }

  void expect_sizes(const Ints& sizes) const {
    const auto is_size = [](std::int64_t size) { return size >= 0; };
    const Ints occupied =
        map(sizes, [](std::int64_t size) { return std::max<std::int64_t>(size, 1); });
    constexpr std::int64_t kLimit = std::int64_t{1} << 59;
    expect(all_of(sizes, is_size) && bytes_within(DType::uint8, occupied, kLimit) <= kLimit,
           "an impossible shape");
  }

  Tensor values(DType type, const Ints& sizes) {
    expect_sizes(sizes);
    std::string_view bytes = take(bytes_within(type, sizes, std::ssize(rest_)));
    const Tensor tensor = Tensor::empty(type, sizes);
    for (std::byte* to = tensor.data; !bytes.empty();) {
      const std::size_t count = std::min(bytes.size(), kBytesBetweenReleases);
      std::memcpy(to, bytes.data(), count);
      to += count;
      bytes.remove_prefix(count);
      // The copy and the file's pages need not both stay in memory.
      if ((unreleased_ += count) < kBytesBetweenReleases) continue;
      file_.release_pages();
      unreleased_ = 0;
    }
    return tensor;
  }

  std::optional<Tensor> array() {
    const auto tag = number<std::uint32_t>();
    const bool has_storage = tag == kVersion2 || tag == kVersion3;
    const std::int32_t storage = has_storage ? number<std::int32_t>() : kDense;
    const bool sparse = storage == kSparseRows || storage == kCompressedRows;
    const Ints stored = sparse ? shape() : Ints();
    const std::int64_t rank =
        has_storage || tag == kVersion1 ? number<std::int32_t>() : std::int64_t{tag};
    if (rank == (tag == kVersion3 ? -1 : 0)) return std::nullopt;
    const Ints whole =
        has_storage || tag == kVersion1 ? sizes<std::int64_t>(rank) : sizes<std::uint32_t>(rank);
    if (tag == kVersion3 && contains(whole, -1)) return std::nullopt;
    expect(sparse || storage == kDense, "an unknown kind of storage");
    take(2 * sizeof(std::int32_t));  // The device that it was saved from.
    const DType type = dtype();
    return sparse ? sparse_values(storage, type, whole, stored) : values(type, whole);
  }

  Tensor sparse_values(std::int32_t storage, DType type, const Ints& whole, const Ints& stored) {
    std::vector<std::pair<DType, Ints>> index_types;
    for (int i = 0; i < (storage == kSparseRows ? 1 : 2); ++i) {
      const DType index_type = dtype();
      index_types.emplace_back(index_type, shape());
    }
    const Tensor data = values(type, stored);
    const std::vector<Ints> indices = map(index_types, [&](const auto& index) {
      const Tensor places = values(index.first, index.second).dense(DType::int64);
      return Ints(places.as<std::int64_t>(), places.as<std::int64_t>() + places.elements());
    });

    expect_sizes(whole);
    const std::int64_t bytes = bytes_within(type, whole, dense_bytes_left_);
    expect(!whole.empty() && bytes <= dense_bytes_left_, "a sparse shape too large to make dense");
    dense_bytes_left_ -= bytes;
    const Tensor dense = Tensor::empty(type, whole);
    std::fill_n(dense.data, bytes, std::byte{0});
    if (data.elements() == 0 || bytes == 0) return dense;

    const bool by_rows = storage == kSparseRows;
    const Ints places = by_rows ? indices[0] : expand_rows(indices[0], indices[1], whole);
    const std::int64_t piece = by_rows ? bytes / whole[0] : bytes_of(type);
    expect(data.span_bytes() == std::ssize(places) * piece, "sparse indices that do not fit");
    for (std::int64_t i = 0; i < std::ssize(places); ++i) {
      expect(places[i] >= 0 && places[i] < bytes / piece, "sparse indices that do not fit");
      std::memcpy(dense.data + places[i] * piece, data.data + i * piece, piece);
    }
    return dense;
  }

  /// The row-major place of each value of a matrix in compressed rows.
  Ints expand_rows(const Ints& starts, Ints columns, const Ints& whole) const {
    expect(whole.size() == 2 && std::ssize(starts) == whole[0] + 1 && starts[0] == 0 &&
               std::is_sorted(starts.begin(), starts.end()) &&
               starts.back() == std::ssize(columns) &&
               all_of(columns, [&](std::int64_t at) { return at >= 0 && at < whole[1]; }),
           "sparse indices that do not fit");
    for (std::int64_t row = 0; row < whole[0]; ++row) {
      for (std::int64_t i = starts[row]; i < starts[row + 1]; ++i) columns[i] += row * whole[1];
    }
    return columns;
  }

  const MappedFile& file_;
  std::string_view rest_;
  std::string place_ = "its header";
  std::size_t unreleased_ = 0;
  /// A sparse array's dense size is the one size that the file does not state by holding it.
  std::int64_t dense_bytes_left_ = limits::kDensifiedBytes + 64 * std::ssize(rest_);
};

/// Takes an ending off, in any letter case.
bool remove_ending(std::string& name, std::string_view ending) {
  if (!lower_case(name).ends_with(ending)) return false;
  name.resize(name.size() - ending.size());
  return true;
}

}  // namespace

std::optional<DType> dtype_of_flag(std::int64_t flag) {
  using enum DType;
  constexpr std::array kTypes{float32, float64, float16, uint8,  int32,  int8,    int64,
                              boolean, int16,   uint16,  uint32, uint64, bfloat16};
  if (flag < 0 || flag >= std::ssize(kTypes)) return std::nullopt;
  return kTypes[flag];
}

NamedArrays read_params(const std::filesystem::path& path) {
  const MappedFile file(path);
  reject_failed_download(path, file.bytes());
  const FileFormat format = detect_format(file.bytes());
  if (format == FileFormat::zip || format == FileFormat::npy) return read_arrays(path);
  try {
    TK_REQUIRE(FormatError, format == FileFormat::mxnet_params || file.bytes().size() < 8,
               "it is not an MXNet .params file");
    return ParamsReader(file).read();
  } catch (const FormatError& error) {
    fail<FormatError>("cannot read {}: {}", path.string(), error.what());
  }
}

std::vector<std::filesystem::path> find_params(const std::filesystem::path& symbol) {
  std::string prefix = symbol.filename();
  remove_ending(prefix, ".json");
  remove_ending(prefix, "-symbol");
  prefix = lower_case(prefix);

  std::vector<std::filesystem::path> found;
  std::error_code ignored;
  const std::filesystem::path folder = symbol.parent_path();
  for (const auto& entry : std::filesystem::directory_iterator(folder / ".", ignored)) {
    std::string name = lower_case(entry.path().filename().string());
    const bool has_extension = remove_ending(name, ".params") || remove_ending(name, ".npz");
    if (!name.starts_with(prefix)) continue;
    const std::string epoch = name.substr(prefix.size());
    // Epochs have four digits, which tells "resnet-0050" from the other model "resnet-50".
    const bool has_epoch = epoch.size() >= 5 && epoch[0] == '-' &&
                           epoch.find_first_not_of("0123456789", 1) == std::string::npos;
    if (has_epoch || (has_extension && epoch.empty()))
      found.push_back(folder / entry.path().filename());
  }
  std::sort(found.begin(), found.end());
  return found;
}

}  // namespace tensorkiln::frontends::mxnet
