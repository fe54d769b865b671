#include "arrays/npy.h"

#include <charconv>
#include <cstring>

#include "support/limits.h"

namespace tensorkiln {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::int64_t kHeaderAlignment = 64;
constexpr std::uint32_t kLongestHeader = 1 << 20;

/// Such as "f4".
std::string type_code(DType dtype) {
  const char kind = dtype == DType::boolean ? 'b'
                    : is_float(dtype)       ? 'f'
                    : is_signed(dtype)      ? 'i'
                                            : 'u';
  return fmt::format("{}{}", kind, size_of(dtype));
}

DType parse_type_code(std::string_view code) {
  TK_REQUIRE(FormatError, !code.starts_with('O'),
             "it holds Python objects, which are stored as a pickle; save an array of numbers");
  // float16 comes before bfloat16, which has no code of its own.
  for (std::size_t i = 0; i < enum_names(DType{}).size(); ++i) {
    if (type_code(static_cast<DType>(i)) == code) return static_cast<DType>(i);
  }
  fail<FormatError>("its type '{}' is not a boolean, an integer or a float of up to 64 bits", code);
}

/// Reads the header, which is a Python dictionary.
class Header : public NpyHeader {
 public:
  explicit Header(std::string_view text) : rest_(text) {
    expect("{");
    std::vector<std::string_view> keys;
    while (!accept("}")) {
      keys.push_back(quoted());
      expect(":");
      read_value(keys.back());
      accept(",");
    }
    std::sort(keys.begin(), keys.end());
    require(keys == std::vector<std::string_view>{"descr", "fortran_order", "shape"});
  }

 private:
  static void require(bool condition) {
    TK_REQUIRE(FormatError, condition, "its header is malformed");
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) { require(accept(token)); }

  std::string_view quoted() {
    const bool single = accept("'");
    if (!single) expect("\"");
    const std::size_t end = rest_.find(single ? '\'' : '"');
    require(end != std::string_view::npos);
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void read_value(std::string_view key) {
    if (key == "descr") {
      TK_REQUIRE(FormatError, !accept("["), "it holds records; save each field as an array");
      std::string_view code = quoted();
      big_endian = code.starts_with('>');
      if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
      dtype = parse_type_code(code);
    } else if (key == "fortran_order") {
      fortran_order = accept("True");
      if (!fortran_order) expect("False");
    } else {
      read_sizes();
    }
  }

  void read_sizes() {
    expect("(");
    while (!accept(")")) {
      std::int64_t size = -1;
      const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size).ptr;
      require(size >= 0);
      TK_REQUIRE(FormatError, std::ssize(sizes) < limits::kAxes,
                 "it has more than {} axes, which is the limit", limits::kAxes);
      sizes.push_back(size);
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2's long integers.
      accept(",");
    }
  }

  std::string_view rest_;
};

}  // namespace

NpyHeader read_npy_header(const std::function<std::string(std::size_t)>& take) {
  const auto take_all = [&](std::size_t count) {
    std::string taken = take(count);
    TK_REQUIRE(FormatError, taken.size() == count, "it is truncated within its header");
    return taken;
  };
  const std::string magic = take(kMagic.size());
  TK_REQUIRE(FormatError, !magic.empty(), "it is empty");
  TK_REQUIRE(FormatError, kMagic.starts_with(magic), "it is not a .npy or .npz file");
  const int version = static_cast<unsigned char>(take_all(2)[0]);
  TK_REQUIRE(FormatError, version >= 1 && version <= 3, "it has the unknown .npy version {}",
             version);
  std::uint32_t header_bytes = 0;
  const std::string length = take_all(version == 1 ? 2 : 4);
  std::memcpy(&header_bytes, length.data(), length.size());
  TK_REQUIRE(FormatError, header_bytes <= kLongestHeader, "its header claims {} bytes",
             header_bytes);
  const std::string text = take_all(header_bytes);
  const Header header(text);
  std::int64_t bytes = bytes_of(header.dtype);
  for (const std::int64_t size : header.sizes) {
    TK_REQUIRE(FormatError, !__builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes),
               "it has the impossible shape {}", header.sizes);
  }
  return {header.dtype, header.big_endian, header.fortran_order, header.sizes};
}

Tensor parse_npy(std::string_view bytes) {
  const NpyHeader header = read_npy_header([&](std::size_t count) {
    std::string taken(bytes.substr(0, count));
    bytes.remove_prefix(taken.size());
    return taken;
  });
  return parse_npy_elements(header, bytes);
}

void expect_npy_bytes(const NpyHeader& header, std::uint64_t count) {
  const Type type{header.dtype, to_shape(header.sizes)};
  const std::uint64_t needed = (type.elements() * bytes_of(header.dtype)).value();
  TK_REQUIRE(FormatError, count >= needed, "it is truncated: {} takes {} bytes, and {} are there",
             type.text(), needed, count);
  TK_REQUIRE(FormatError, count == needed, "{} bytes follow its array of {}", count - needed,
             type.text());
}

Tensor parse_npy_elements(const NpyHeader& header, std::string_view bytes) {
  expect_npy_bytes(header, bytes.size());
  const std::int64_t width = bytes_of(header.dtype);
  const std::int64_t needed = std::ssize(bytes);

  AxisOrder order = iota(0, std::ssize(header.sizes));
  if (header.fortran_order) std::reverse(order.begin(), order.end());
  Tensor tensor = Tensor::empty(header.dtype, header.sizes, order);
  std::memcpy(tensor.data, bytes.data(), needed);
  for (std::int64_t at = 0; header.big_endian && at < needed; at += width) {
    std::reverse(tensor.data + at, tensor.data + at + width);
  }
  // Any byte but 0 is true, and kernels expect 1.
  for (std::int64_t at = 0; header.dtype == DType::boolean && at < needed; ++at) {
    tensor.data[at] = std::min(tensor.data[at], std::byte{1});
  }
  return tensor;
}

std::string to_npy(const Tensor& tensor) {
  const Tensor dense =
      tensor.dense(tensor.dtype == DType::bfloat16 ? DType::float32 : tensor.dtype);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   size_of(dense.dtype) == 1 ? '|' : '<', type_code(dense.dtype),
                                   fmt::join(dense.sizes, ", "), dense.rank() == 1 ? "," : "");
  const std::int64_t preamble = std::ssize(kMagic) + 4;
  header.resize(round_up(preamble + std::ssize(header) + 1, kHeaderAlignment) - preamble, ' ');
  header.back() = '\n';

  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  bytes += header;
  bytes.append(dense.as<const char>(), dense.span_bytes());
  return bytes;
}

}  // namespace tensorkiln
