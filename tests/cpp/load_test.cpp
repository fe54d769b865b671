// One engine under many threads, and very wide graphs. `make test-threads` runs the first under
// ThreadSanitizer.

#include <thread>

#include "frontends/common/control.h"
#include "helpers.h"
#include "ops/conv.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "plan/memory.h"
#include "runtime/execution_pool.h"
#include "support/log.h"

namespace tensorkiln::test {
namespace {

constexpr int kClients = 8;
constexpr std::int64_t kWords = 50;

/// Looks up x0 in a table, then a convolution and a matmul. With `branches`, x1 then decides
/// between the result and its double.
Graph tagger(bool branches) {
  Model model;
  Random random(0);
  const Dim length = model.symbol("length", 1, 512, 4);
  const Value tokens = model.input({1, 1, length}, DType::int64);
  const Value table = model.weight(random.tensor({1, 8, kWords}));
  Value x = model.b.emit(ops::Gather{{2}}, {table, tokens});
  x = model.b.emit(ops::Conv{square_window(1, 3, 1, 1)},
                   {x, model.weight(random.tensor({8, 8, 3}))});
  x = model.b.swap_axes(model.b.reshape(model.b.max(x, 0.0), {8, length}), 0, 1);
  x = model.b.emit(ops::MatMul{}, {x, model.weight(random.tensor({8, 4}))});
  if (branches) {
    x = frontends::branch(
        model.b, model.input({}, DType::boolean), [&](const Values&) { return Values{x}; },
        [&](const Values&) { return Values{model.b.add(x, x)}; })[0];
  }
  model.output(x);
  return model.graph;
}

struct Request {
  Tensors inputs;
  Tensor expected;
};

/// Together the clients have more shapes than an execution keeps. One is large enough to be shared
/// out among the target's threads.
std::vector<Request> requests_of(int client) {
  Random random(client);
  return map(Ints{1 + client, 9 + client, client == 0 ? 512 : 17 + client}, [&](std::int64_t size) {
    const Tensor tokens = random.tensor({1, 1, size}, 0, kWords - 1, DType::int64);
    return Request{{tokens, random.tensor({}, 1, 1, DType::boolean)},
                   evaluate(tagger(false), {tokens}, {size})[0]};
  });
}

/// As Python's engine serves a call.
Tensor serve(const std::shared_ptr<const CompiledModel>& model, ExecutionPool& pool,
             const Request& request) {
  std::shared_ptr<Execution> execution = pool.take();
  if (!execution) execution = std::make_shared<Execution>(model);
  const std::shared_ptr<void> lease(nullptr, [&](void*) { pool.give_back(execution); });
  const Tensor result = Tensor::empty(DType::float32, request.expected.sizes);
  std::fill_n(result.data, result.span_bytes(), std::byte{0x7b});
  const auto inputs = static_cast<int>(model->inputs().size());
  for (int port = 0; port < inputs; ++port) execution->bind(port, request.inputs[port].view());
  execution->bind(inputs, result.view());
  execution->run(nullptr);
  return result;
}

void call_from_threads(bool branches) {
  const std::string asked = environment_variable("TENSORKILN_TEST_CALLS");
  const int calls = (asked.empty() ? 480 : std::stoi(asked)) / kClients;
  // Its kernels are not made yet, so the threads race for that too.
  const auto model = build(tagger(branches));
  ExecutionPool pool;
  const auto client = [&](int index) {
    const std::vector<Request> requests = requests_of(index);
    Request bad = requests[0];
    bad.inputs[0] = bad.inputs[0].clone(DType::int64);
    *bad.inputs[0].as<std::int64_t>() = kWords + index;
    for (int call = 0; call < calls; ++call) {
      const Request& request = requests[call % 20 == 0 ? 2 : call % 2];
      ASSERT_TRUE(agree({serve(model, pool, request)}, {request.expected}, 1e-5));
      if (call % 50 != index) continue;
      ASSERT_TRUE(throws<InputError>({fmt::format("the index {} ", kWords + index)},
                                     [&] { serve(model, pool, bad); }));
      pool.check_errors();
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(kClients);
  for (int index = 0; index < kClients; ++index) threads.emplace_back(client, index);
}

TEST(Threads, GetTheirOwnResultsAndErrors) { call_from_threads(false); }

TEST(Threads, GetTheirOwnResultsAndErrorsThroughABranch) { call_from_threads(true); }

TEST(Threads, BuildSaveAndLoadAtOnce) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "shared.kiln";
  const auto shared = build(tagger(true));
  const auto client = [&](int index) {
    const Request request = requests_of(index)[0];
    shared->save(path);
    for (const auto& model : {shared, build(read_engine_file(path).graph)}) {
      EXPECT_TRUE(agree(run(model, request.inputs), {request.expected}, 1e-5));
    }
  };
  std::vector<std::jthread> threads;
  threads.reserve(kClients);
  for (int index = 0; index < kClients; ++index) threads.emplace_back(client, index);
}

/// Each step writes a buffer, and reads one of the `reach` before it.
Plan plan_of_reach(Random& random, int reach) {
  Plan plan;
  for (int step = 0; step < 4 * reach; ++step) {
    plan.buffers.push_back({Buffer::Kind::scratch, random.between(0, 9) * 200});
    const auto earlier = static_cast<int>(random.between(std::max(step - reach, 0), step));
    plan.steps.push_back({.inputs = {{.buffer = earlier}}, .output = {.buffer = step}});
  }
  return plan;
}

TEST(WidePlans, KeepLiveBuffersApartAndUseDeadOnesAgain) {
  for (int seed = 0; seed < 3; ++seed) {
    Random random(seed);
    const Plan plan = plan_of_reach(random, 1000);
    const Placement placement = place_buffers(plan, {});
    const std::vector<Lifetime> lifetimes = find_lifetimes(plan, {});
    std::size_t most_alive = 0;
    std::map<std::int64_t, const Lifetime*> alive;  // By offset.
    for (const Lifetime& lifetime : lifetimes) {
      if (lifetime.bytes == 0) continue;
      const std::int64_t start = placement.offsets[lifetime.buffer];
      std::erase_if(alive, [&](const auto& item) { return item.second->last < lifetime.first; });
      const auto next = alive.lower_bound(start);
      ASSERT_LE(start + lifetime.bytes, next != alive.end() ? next->first : placement.bytes);
      ASSERT_GE(start, next != alive.begin()
                           ? std::prev(next)->first + std::prev(next)->second->bytes
                           : 0);
      alive[start] = &lifetime;
      most_alive = std::max(most_alive, alive.size());
    }
    EXPECT_GT(most_alive, 256);
    EXPECT_GE(placement.bytes, placement.peak_alive);
    EXPECT_LE(placement.bytes, placement.peak_alive * 5 / 4);
  }
}

}  // namespace
}  // namespace tensorkiln::test
