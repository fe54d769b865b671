#include "plan/memory.h"

namespace tensorkiln {
namespace {

/// By lifetime, those that overlap it.
using Neighbours = std::vector<std::vector<int>>;

/// Fills in the neighbours, and gives the most bytes that are alive at once.
std::int64_t find_neighbours(const std::vector<Lifetime>& lifetimes, Neighbours& neighbours) {
  std::int64_t peak = 0;
  std::vector<int> alive;
  for (int i = 0; i < std::ssize(lifetimes); ++i) {
    std::erase_if(alive, [&](int other) { return lifetimes[other].last < lifetimes[i].first; });
    std::int64_t bytes = lifetimes[i].bytes;
    for (const int other : alive) {
      neighbours[other].push_back(i);
      bytes += lifetimes[other].bytes;
    }
    neighbours[i] = alive;
    alive.push_back(i);
    peak = std::max(peak, bytes);
  }
  return peak;
}

/// Puts each buffer in turn in the lowest gap that its placed neighbours leave.
Placement place_in_order(const Plan& plan, const std::vector<Lifetime>& lifetimes,
                         const Neighbours& neighbours, const Ints& order) {
  Placement placement{Ints(plan.buffers.size(), -1)};
  for (const std::int64_t index : order) {
    const Lifetime& lifetime = lifetimes[index];
    std::vector<std::pair<std::int64_t, std::int64_t>> taken;
    for (const int other : neighbours[index]) {
      const std::int64_t start = placement.offsets[lifetimes[other].buffer];
      if (start >= 0) taken.emplace_back(start, start + lifetimes[other].bytes);
    }
    std::sort(taken.begin(), taken.end());
    std::int64_t offset = 0;
    for (const auto& [start, end] : taken) {
      if (offset + lifetime.bytes <= start) break;
      offset = std::max(offset, end);
    }
    placement.offsets[lifetime.buffer] = offset;
    placement.bytes = std::max(placement.bytes, offset + lifetime.bytes);
  }
  return placement;
}

}  // namespace

std::vector<Lifetime> find_lifetimes(const Plan& plan, const Bindings& bindings) {
  std::vector<Lifetime> lifetimes;
  std::vector<int> index_of(plan.buffers.size(), -1);
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    std::vector<Operand> operands = plan.steps[step].reads();
    operands.push_back(plan.steps[step].output);
    for (const Operand& operand : operands) {
      const Buffer& buffer = plan.buffers[operand.buffer];
      if (buffer.kind != Buffer::Kind::scratch) continue;
      int& index = index_of[operand.buffer];
      if (index < 0) {
        index = static_cast<int>(lifetimes.size());
        const std::int64_t bytes = round_up(buffer.bytes.at(bindings), kBufferAlignment);
        lifetimes.push_back({operand.buffer, bytes, step});
      }
      lifetimes[index].last = step;
    }
  }
  return lifetimes;
}

Placement place_buffers(const Plan& plan, const Bindings& bindings) {
  const std::vector<Lifetime> lifetimes = find_lifetimes(plan, bindings);
  Neighbours neighbours(lifetimes.size());
  const std::int64_t peak = find_neighbours(lifetimes, neighbours);

  // Largest first is usually the best there is. Where it is not, the buffers that set the arena's
  // size go to the front, and the others are fitted round them.
  Ints order = iota(0, std::ssize(lifetimes));
  std::stable_sort(order.begin(), order.end(), [&](std::int64_t a, std::int64_t b) {
    return lifetimes[a].bytes > lifetimes[b].bytes;
  });
  Placement latest = place_in_order(plan, lifetimes, neighbours, order);
  Placement best = latest;
  constexpr int kAttempts = 8;
  for (int attempt = 0; attempt < kAttempts && best.bytes > peak; ++attempt) {
    std::stable_partition(order.begin(), order.end(), [&](std::int64_t index) {
      return latest.offsets[lifetimes[index].buffer] + lifetimes[index].bytes == latest.bytes;
    });
    latest = place_in_order(plan, lifetimes, neighbours, order);
    if (latest.bytes < best.bytes) best = latest;
  }
  best.peak_alive = peak;
  return best;
}

}  // namespace tensorkiln
