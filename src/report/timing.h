#pragma once

#include "profile/profile.h"

namespace tensorkiln::report {

/// A profile for the page of a comparison, on its inputs in host memory. Samples that the engine
/// does not take at once are split or filled up.
Profile profile_samples(const std::shared_ptr<const CompiledModel>& model, const Tensors& inputs);

}  // namespace tensorkiln::report
