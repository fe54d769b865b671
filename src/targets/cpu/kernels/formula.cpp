// Fused elementwise steps. The formula is interpreted a tile at a time, so the values between its
// terms stay in the cache, and the cost of interpreting is spread over hundreds of elements.

#include "ir/elements.h"
#include "targets/cpu/kernel.h"
#include "targets/cpu/loop_nest.h"
#include "targets/cpu/loops/vector_loops.h"
#include "targets/cpu/loops/wide_loops.h"
#include "targets/cpu/threads.h"
#include "targets/cpu/tile.h"

namespace tensorkiln::cpu {
namespace {

/// The width of a tile that transposes, which then uses whole cache lines on both sides.
constexpr std::int64_t kTransposingColumns = 32;

/// One thread's state for one term.
struct alignas(64) Register {
  std::array<std::byte, kTileElements * sizeof(double)> storage;
  const std::byte* values;  ///< The storage, or an operand's own memory.
  Tile held;                ///< What the storage was gathered from. Broadcast operands repeat.

  template <class T>
  T* as() {
    return reinterpret_cast<T*>(storage.data());
  }
};

/// Calls `body` with a value of the type that a register holds.
template <class Body>
void with_held(DType held, Body body) {
  held == DType::float32 ? body(float{}) : with_carrier(held, body);
}

bool is_exact_in_float32(DType dtype) { return held_type(dtype) == DType::float32; }

/// Whether float32 registers can hold every term. Another type may only be loaded and converted.
bool fits_float32(const Formula& formula) {
  const auto fits = [&](const Term& term) {
    if (term.kind != Term::Kind::apply) return true;
    const bool converts = term.fn == ops::Fn::cast && term.dtype == DType::float32;
    return is_exact_in_float32(term.dtype) && all_of(term.arguments, [&](std::int64_t argument) {
             return converts || is_exact_in_float32(formula.terms[argument].dtype);
           });
  };
  const DType result = formula.terms.back().dtype;
  return all_of(formula.terms, fits) && (is_exact_in_float32(result) || result == DType::int8);
}

std::vector<DType> held_types(const Formula& formula) {
  const bool fits = fits_float32(formula);
  return map(formula.terms,
             [&](const Term& term) { return fits ? DType::float32 : held_type(term.dtype); });
}

/// The formula's operands, then the output.
std::vector<Operand> tensors_of(const Step& step) {
  std::vector<Operand> tensors = step.epilogue.operands;
  tensors.push_back(step.output);
  return tensors;
}

class FormulaKernel final : public Kernel {
 public:
  FormulaKernel(const Step& step, const std::vector<Operand>& tensors, int threads)
      : terms_(step.epilogue.terms),
        held_(held_types(step.epilogue)),
        loops_(map(terms_, [&](const Term& term) { return loop_of(term); })),
        addresses_(map(tensors, [](const Operand& tensor) { return Address(tensor); })),
        dtypes_(map(tensors, [](const Operand& tensor) { return tensor.dtype; })),
        outer_(coalesce(step.output.shape, map(tensors, [](const Operand& t) { return t.strides; }),
                        step.output.order())),
        columns_(outer_.take_innermost()),
        rows_(outer_.take_innermost()),
        tile_columns_(std::min(columns_.size, transposes() ? kTransposingColumns : kTileElements)),
        tile_rows_(std::min(rows_.size, kTileElements / tile_columns_)),
        threads_(threads) {}

  std::string name() const override { return "formula"; }

  std::int64_t scratch_bytes() const override {
    return threads_ * std::ssize(terms_) * std::int64_t{sizeof(Register)};
  }

  void run(const Memory& memory) override {
    const std::int64_t across = ceil_div(columns_.size, tile_columns_);
    const std::int64_t down = ceil_div(rows_.size, tile_rows_);
    const std::int64_t cost = tile_rows_ * tile_columns_ * std::ssize(terms_);
    parallel_for(outer_.iterations() * down * across, cost, [&](Share share) {
      Register* registers = prepare_registers(memory, share.thread);
      for (std::int64_t i = share.begin; i < share.end; ++i) {
        const Place place{i / across / down, i / across % down * tile_rows_,
                          i % across * tile_columns_};
        run_tile(memory, place, registers);
      }
    });
  }

 private:
  struct Place {
    std::int64_t outer;
    std::int64_t row;
    std::int64_t column;
  };

  TermLoop loop_of(const Term& term) const {
    if (term.kind != Term::Kind::apply) return nullptr;
    const std::int64_t operand = term.arguments.back();
    if (held_[operand] != DType::float32 || !is_exact_in_float32(term.dtype)) {
      return wide_loop(term, terms_[operand].dtype);
    }
    return [loop = map_loop(term.fn, term.dtype)](const auto& given, std::byte* out,
                                                  std::int64_t count) {
      const auto floats = [&](int i) { return reinterpret_cast<const float*>(given[i]); };
      loop({floats(0), floats(1), floats(2)}, reinterpret_cast<float*>(out), count);
    };
  }

  bool transposes() const {
    for (std::size_t i = 0; i < addresses_.size(); ++i) {
      if (rows_.strides[i] == 1 && columns_.strides[i] >= kTransposingColumns / 2) return true;
    }
    return false;
  }

  Register* prepare_registers(const Memory& memory, int thread) const {
    Register* registers = reinterpret_cast<Register*>(memory.scratch) + thread * terms_.size();
    for (std::size_t i = 0; i < terms_.size(); ++i) {
      Register& target = *new (registers + i) Register;
      target.values = target.storage.data();
      if (terms_[i].kind != Term::Kind::number) continue;
      with_held(held_[i], [&]<class T>(T) {
        std::fill_n(target.as<T>(), tile_rows_ * tile_columns_, static_cast<T>(terms_[i].number));
      });
    }
    return registers;
  }

  Tile tile_of(std::size_t tensor, const Memory& memory, const Place& place) const {
    const std::int64_t offset = outer_.offset(tensor, place.outer) +
                                place.row * rows_.strides[tensor] +
                                place.column * columns_.strides[tensor];
    return {memory.at(addresses_[tensor]) + offset * bytes_of(dtypes_[tensor]),
            dtypes_[tensor],
            std::min(tile_rows_, rows_.size - place.row),
            std::min(tile_columns_, columns_.size - place.column),
            rows_.strides[tensor],
            columns_.strides[tensor]};
  }

  static void load(const Tile& tile, DType held, Register& target) {
    target.values = tile.is_dense(held) ? tile.data : target.storage.data();
    if (target.values == tile.data || std::exchange(target.held, tile) == tile) return;
    with_held(held, [&]<class T>(T) { tile.gather(target.as<T>()); });
  }

  void run_tile(const Memory& memory, const Place& place, Register* registers) const {
    const Tile output = tile_of(addresses_.size() - 1, memory, place);
    const std::size_t last = terms_.size() - 1;
    for (std::size_t i = 0; i <= last; ++i) {
      const Term& term = terms_[i];
      if (term.kind == Term::Kind::load)
        load(tile_of(term.operand, memory, place), held_[i], registers[i]);
      if (term.kind != Term::Kind::apply) continue;
      std::array<const std::byte*, 3> arguments;
      for (std::size_t k = 0; k < arguments.size(); ++k) {
        arguments[k] = registers[term.arguments[k < term.arguments.size() ? k : 0]].values;
      }
      const bool is_direct = i == last && held_[i] == DType::float32 && output.is_dense(held_[i]);
      loops_[i](arguments, is_direct ? output.data : registers[i].storage.data(),
                output.rows * output.columns);
      if (is_direct) return;
    }
    if (registers[last].values == output.data && output.is_dense(held_[last])) return;
    with_held(held_[last], [&]<class T>(T) {
      output.scatter(reinterpret_cast<const T*>(registers[last].values));
    });
  }

  std::vector<Term> terms_;
  std::vector<DType> held_;
  std::vector<TermLoop> loops_;
  std::vector<Address> addresses_;
  std::vector<DType> dtypes_;
  LoopNest outer_;
  LoopNest::Loop columns_;
  LoopNest::Loop rows_;
  std::int64_t tile_columns_;
  std::int64_t tile_rows_;
  int threads_;
};

std::unique_ptr<Kernel> make_formula(const Step& step, const KernelRequest& request) {
  // No register holds all of these.
  const auto is_uint64 = [](const Term& term) { return term.dtype == DType::uint64; };
  if (any_of(step.epilogue.terms, is_uint64)) return nullptr;
  // Storing does a last cast to int8, and so a formula that quantizes stays in float32.
  Step bare = step;
  std::vector<Term>& terms = bare.epilogue.terms;
  const Term& last = terms.back();
  if (last.kind == Term::Kind::apply && last.fn == ops::Fn::cast && last.dtype == DType::int8 &&
      last.arguments[0] + 2 == std::ssize(terms) && terms.end()[-2].dtype == DType::float32) {
    terms.pop_back();
  }
  return std::make_unique<FormulaKernel>(bare, tensors_of(step), request.threads);
}

const AtLoad kRegistration([] { own_kernels().add(std::string(kFormula), make_formula); });

}  // namespace
}  // namespace tensorkiln::cpu
