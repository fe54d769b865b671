// A plugin with one kernel: an envelope follower, whose every sample depends on the one before.
//
//     c++ -O2 -shared -fPIC -I include envelope.cpp -o libenvelope.so                 # CPU
//     nvcc -x cu -shared -Xcompiler -fPIC -I include envelope.cpp -o libenvelope.so   # and CUDA

#include <math.h>
#include <tensorkiln/plugin.h>

#ifndef __CUDACC__
#define __host__
#define __device__
#endif

namespace {

struct Job {
  const float* signal;  // [channels, samples]
  float* envelope;
  int64_t channels;
  int64_t samples;
  float attack;
  float release;
};

__host__ __device__ void follow(const Job& job, int64_t channel) {
  float level = 0;
  for (int64_t at = channel * job.samples; at < (channel + 1) * job.samples; ++at) {
    const float gap = fabsf(job.signal[at]) - level;
    level += gap * (gap > 0 ? job.attack : job.release);
    job.envelope[at] = level;
  }
}

bool is_matrix(const kiln_tensor& x) { return x.dtype == KILN_FLOAT32 && x.rank == 2; }

// An engine file says what the kernel is given, so the kernel checks all that it relies on.
kiln_status read_job(const kiln_launch* launch, Job& job) {
  const kiln_tensor* x = launch->inputs;
  const kiln_tensor* y = launch->outputs;
  if (launch->input_count != 1 || launch->output_count != 1 || !is_matrix(*x) || !is_matrix(*y) ||
      x->elements != y->elements) {
    return launch->host->fail(KILN_BAD_INPUT, "it takes and gives float32 [channels, samples]");
  }
  job = {static_cast<const float*>(x->data),
         static_cast<float*>(y->data),
         x->shape[0],
         x->shape[1],
         static_cast<float>(kiln_attribute(launch, "attack").real),
         static_cast<float>(kiln_attribute(launch, "release").real)};
  return KILN_OK;
}

kiln_status run_on_cpu(const kiln_launch* launch) {
  Job job;
  if (const kiln_status status = read_job(launch, job)) return status;
  for (int64_t channel = 0; channel < job.channels; ++channel) follow(job, channel);
  return KILN_OK;
}

#ifdef __CUDACC__
__global__ void follow_all(Job job) {
  const int64_t channel = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (channel < job.channels) follow(job, channel);
}

kiln_status run_on_gpu(const kiln_launch* launch) {
  Job job;
  if (const kiln_status status = read_job(launch, job)) return status;
  if (job.channels == 0) return KILN_OK;
  follow_all<<<(job.channels + 63) / 64, 64, 0, static_cast<cudaStream_t>(launch->stream)>>>(job);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? KILN_OK
                              : launch->host->fail(KILN_FAILED, cudaGetErrorString(error));
}
#endif

}  // namespace

KILN_PLUGIN(host) {
#ifdef __CUDACC__
  if (const kiln_status status = host->add_kernel("audio::envelope", "cuda", run_on_gpu, nullptr)) {
    return status;
  }
#endif
  return host->add_kernel("audio::envelope", "cpu", run_on_cpu, nullptr);
}
