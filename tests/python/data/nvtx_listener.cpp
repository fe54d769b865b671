// Stands where Nsight would, and prints the NVTX ranges that it is told of.

#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstring>

namespace {

nvtxDomainHandle_t create_domain(const char* name) {
  return reinterpret_cast<nvtxDomainHandle_t>(strdup(name));
}

bool is_ours(nvtxDomainHandle_t domain) {
  return domain != nullptr && std::strcmp(reinterpret_cast<char*>(domain), "TensorKiln") == 0;
}

int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* range) {
  // NVIDIA's libraries have domains too, whose messages are not all text.
  return is_ours(domain) ? std::printf("push %s\n", range->message.ascii) : 0;
}

int pop(nvtxDomainHandle_t domain) { return is_ours(domain) ? std::printf("pop\n") : 0; }

}  // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table) {
  NvtxFunctionTable table = nullptr;
  unsigned int size = 0;
  static_cast<const NvtxExportTableCallbacks*>(get_export_table(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(create_domain);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(push);
  *table[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  return 1;
}
