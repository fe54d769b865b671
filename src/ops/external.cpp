#include "ops/external.h"

namespace tensorkiln::ops {
namespace {

const AtLoad kDefinitions(define_ops<Custom, Foreign>);

}  // namespace

Types Custom::infer(const Types&) const {
  TK_RULE(!kernel.empty(), "the kernel has no name");
  return results;
}

}  // namespace tensorkiln::ops
