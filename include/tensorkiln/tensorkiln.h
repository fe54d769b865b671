#pragma once

#include "tensorkiln/compile.h"
#include "tensorkiln/engine.h"
#include "tensorkiln/error.h"
#include "tensorkiln/options.h"
#include "tensorkiln/refit.h"
#include "tensorkiln/tensor.h"
