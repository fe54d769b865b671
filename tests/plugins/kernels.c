// Kernels in plain C that show what they are given.

#include <tensorkiln/plugin.h>

#ifdef VERSION
#undef KILN_PLUGIN_VERSION
#define KILN_PLUGIN_VERSION VERSION
#endif

// Gives x * scale, and the sum of each row.
static kiln_status scale_and_sum(const kiln_launch* launch) {
  const kiln_tensor x = launch->inputs[0];
  if (x.dtype != KILN_FLOAT32) return launch->host->fail(KILN_BAD_INPUT, "only float32");
  const float* from = x.data;
  float* scaled = launch->outputs[0].data;
  float* sums = launch->outputs[1].data;
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    sums[row] = 0;
    for (int64_t at = row * x.shape[1]; at < (row + 1) * x.shape[1]; ++at) {
      scaled[at] = from[at] * (float)kiln_attribute(launch, "scale").real;
      sums[row] += from[at];
    }
  }
  return KILN_OK;
}

static double* flatten(kiln_datum datum, double* to) {
  *to++ = datum.kind;
  if (datum.kind == KILN_REAL) *to++ = datum.real;
  if (datum.kind == KILN_BOOLEAN || datum.kind == KILN_INTEGER) *to++ = (double)datum.integer;
  for (int64_t i = 0; i < datum.integer; ++i) {
    if (datum.kind == KILN_TEXT) *to++ = ((const unsigned char*)datum.data)[i];
    if (datum.kind == KILN_LIST) to = flatten(((const kiln_datum*)datum.data)[i], to);
  }
  return to;
}

// Gives the attribute "it" as float64: each datum's kind, and then what it holds.
static kiln_status echo(const kiln_launch* launch) {
  memset(launch->outputs[0].data, 0, launch->outputs[0].elements * sizeof(double));
  flatten(kiln_attribute(launch, "it"), launch->outputs[0].data);
  return KILN_OK;
}

// Copies its first input, and gives the types of that and of the copy, and its second input.
static kiln_status copy(const kiln_launch* launch) {
  const kiln_tensor x = launch->inputs[0];
  memcpy(launch->outputs[0].data, x.data, x.elements * (x.dtype == KILN_FLOAT32 ? 4 : 2));
  int64_t* seen = launch->outputs[1].data;
  seen[0] = x.dtype;
  seen[1] = launch->outputs[0].dtype;
  seen[2] = *(const int64_t*)launch->inputs[1].data;
  return KILN_OK;
}

static kiln_status fail_if_negative(const kiln_launch* launch) {
  const float x = *(const float*)launch->inputs[0].data;
  *(float*)launch->outputs[0].data = x;
  if (x < -1) return KILN_FAILED;
  return x < 0 ? launch->host->fail(KILN_BAD_INPUT, launch->user_data) : KILN_OK;
}

KILN_PLUGIN(host) {
  static char reason[] = "it is {negative} %s";
#ifdef BAD_TARGET
  return host->add_kernel("c::echo", "tpu", echo, NULL);
#endif
  return host->add_kernel("c::scale_and_sum", "cpu", scale_and_sum, NULL) ||
                 host->add_kernel("c::echo", "cpu", echo, NULL) ||
                 host->add_kernel("c::copy", "cpu", copy, NULL) ||
                 host->add_kernel("c::fail_if_negative", "cpu", fail_if_negative, reason)
             ? KILN_FAILED
             : KILN_OK;
}
