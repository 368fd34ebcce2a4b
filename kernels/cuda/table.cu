#include "kernels/cuda/table.h"

#include <cstdint>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/table.cuh"

namespace recperf::kernels::cuda {
namespace {

// Lanes that read different parameters take turns, so the blocks are small and many.
template <class TableForm>
__global__ void __launch_bounds__(kWarp)
    WriteTable(const __grid_constant__ TableForm table, uint32_t* words, int64_t count) {
  if (const int64_t i = ThreadNumber(); i < count)
    words[i] = reinterpret_cast<const uint32_t*>(table.data())[i];
}

}  // namespace

void Write(void* on_device, std::span<const std::byte> bytes, Stream stream) {
  for (size_t first = 0; first < bytes.size(); first += kInlineTableBytes) {
    const auto part = bytes.subspan(first, std::min(kInlineTableBytes, bytes.size() - first));
    const int64_t words = std::ssize(part) / 4;
    WithTable({part}, [&]<class Form>(const Form& form) {
      Launch("launching the copy of a table", WriteTable<Form>, {CeilDiv(words, kWarp), kWarp},
             stream, form, static_cast<uint32_t*>(on_device) + first / 4, words);
    });
  }
}

}  // namespace recperf::kernels::cuda
