#pragma once

// The files that --html and --chrome-trace ask for.

#include "cli/command.h"
#include "report/page.h"

namespace tensorkiln::cli {

/// Throws UsageError, before any work is done, if one cannot be written or would replace an input.
void check_report_files(const Arguments& arguments);

/// Does nothing without --html. With `samples`, it first times the kernels on them.
void write_page(const Arguments& arguments, const std::shared_ptr<const CompiledModel>& model,
                report::Findings findings = {}, const Tensors* samples = nullptr);

}  // namespace tensorkiln::cli
