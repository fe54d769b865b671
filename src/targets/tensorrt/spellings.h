#pragma once

#include "export/export.h"
#include "targets/tensorrt/release.h"

namespace tensorkiln::tensorrt {

/// Has the exporter spell out those of its operators that the release lacks.
onnx_export::Dialect dialect_of(const Release& release);

/// Rewrites what ONNX has and the release has not, or has only in another form.
Graph spell_for(const Release& release, const Graph& graph);

}  // namespace tensorkiln::tensorrt
