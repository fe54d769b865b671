#include "plan/memory.h"

#include <map>
#include <set>
#include <utility>

namespace tensorkiln {
namespace {

/// By lifetime, those that overlap it.
using Neighbours = std::vector<std::vector<int>>;

/// Nothing if so many are alive together that listing the pairs would not take linear time.
std::optional<Neighbours> find_neighbours(const std::vector<Lifetime>& lifetimes) {
  constexpr std::size_t kMostAlive = 256;
  Neighbours neighbours(lifetimes.size());
  std::vector<int> alive;
  for (int i = 0; i < std::ssize(lifetimes); ++i) {
    std::erase_if(alive, [&](int other) { return lifetimes[other].last < lifetimes[i].first; });
    if (alive.size() >= kMostAlive) return std::nullopt;
    for (const int other : alive) neighbours[other].push_back(i);
    neighbours[i] = alive;
    alive.push_back(i);
  }
  return neighbours;
}

std::int64_t most_bytes_alive(const Plan& plan, const std::vector<Lifetime>& lifetimes) {
  Ints alive(plan.steps.size() + 1);
  for (const Lifetime& lifetime : lifetimes) {
    alive[lifetime.first] += lifetime.bytes;
    alive[lifetime.last + 1] -= lifetime.bytes;
  }
  std::partial_sum(alive.begin(), alive.end(), alive.begin());
  return *std::max_element(alive.begin(), alive.end());
}

/// The gaps of an arena that has no end.
class Gaps {
 public:
  /// From the smallest gap that is large enough.
  std::int64_t take(std::int64_t bytes) {
    const auto found = by_size_.lower_bound({bytes, 0});
    if (found == by_size_.end()) return std::exchange(top_, top_ + bytes);
    const auto [size, start] = *found;
    remove(start);
    if (size > bytes) add(start + bytes, start + size);
    return start;
  }

  void give_back(std::int64_t start, std::int64_t end) {
    if (ends_.contains(end)) end = remove(end);
    if (const auto next = ends_.lower_bound(start);
        next != ends_.begin() && std::prev(next)->second == start) {
      start = std::prev(next)->first;
      remove(start);
    }
    if (end == top_) {
      top_ = start;
    } else {
      add(start, end);
    }
  }

 private:
  void add(std::int64_t start, std::int64_t end) {
    ends_[start] = end;
    by_size_.emplace(end - start, start);
  }

  /// Gives its end.
  std::int64_t remove(std::int64_t start) {
    const std::int64_t end = ends_.extract(start).mapped();
    by_size_.erase({end - start, start});
    return end;
  }

  std::map<std::int64_t, std::int64_t> ends_;  ///< By start.
  std::set<std::pair<std::int64_t, std::int64_t>> by_size_;
  std::int64_t top_ = 0;  ///< Everything above is free.
};

/// Gives each buffer its place when it is first used, as an allocator would.
Placement place_as_needed(const Plan& plan, const std::vector<Lifetime>& lifetimes) {
  Placement placement{Ints(plan.buffers.size(), -1)};
  Gaps gaps;
  std::multimap<int, const Lifetime*> alive;  // By last step.
  for (const Lifetime& lifetime : lifetimes) {
    while (!alive.empty() && alive.begin()->first < lifetime.first) {
      const Lifetime& dead = *alive.extract(alive.begin()).mapped();
      gaps.give_back(placement.offsets[dead.buffer], placement.offsets[dead.buffer] + dead.bytes);
    }
    const std::int64_t offset = lifetime.bytes > 0 ? gaps.take(lifetime.bytes) : 0;
    if (lifetime.bytes > 0) alive.emplace(lifetime.last, &lifetime);
    placement.offsets[lifetime.buffer] = offset;
    placement.bytes = std::max(placement.bytes, offset + lifetime.bytes);
  }
  return placement;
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

Placement place_largest_first(const Plan& plan, const std::vector<Lifetime>& lifetimes,
                              const Neighbours& neighbours, std::int64_t peak) {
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
  return best;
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
  const std::int64_t peak = most_bytes_alive(plan, lifetimes);
  const std::optional<Neighbours> neighbours = find_neighbours(lifetimes);
  Placement placement = neighbours ? place_largest_first(plan, lifetimes, *neighbours, peak)
                                   : place_as_needed(plan, lifetimes);
  placement.peak_alive = peak;
  return placement;
}

}  // namespace tensorkiln
