// A convolution of width 5 with a padding of 2, over one sequence of length 4.
// A block has one filter, and each of its threads four of the channels.

constexpr int length = 4, width = 5, padding = 2, channelsPerThread = 4;

__global__ void conv1d(const float4 *x, const float4 *weights,
                       const float *bias, float *y) {
  // A thread's 20 weights are five whole vectors.
  float4 vectors[width];
  for (int vector = 0; vector < width; ++vector)
    vectors[vector] =
        weights[(blockIdx.x * blockDim.x + threadIdx.x) * width + vector];
  const float *taps = &vectors[0].x;

  float sums[length] = {};
  for (int channel = 0; channel < channelsPerThread; ++channel) {
    float4 line = x[threadIdx.x * channelsPerThread + channel];
    float padded[length + 2 * padding] = {0, 0, line.x, line.y, line.z, line.w};
    for (int position = 0; position < length; ++position)
      for (int tap = 0; tap < width; ++tap)
        sums[position] += padded[position + tap] * taps[channel * width + tap];
  }

  __shared__ float ofWarps[32][length];
  for (int position = 0; position < length; ++position) {
    for (int distance = 16; distance > 0; distance /= 2)
      sums[position] += __shfl_xor_sync(~0u, sums[position], distance);
    if (threadIdx.x % 32 == 0)
      ofWarps[threadIdx.x / 32][position] = sums[position];
  }
  __syncthreads();
  if (threadIdx.x < length) {
    float total = bias[blockIdx.x];
    for (int warp = 0; warp < blockDim.x / 32; ++warp)
      total += ofWarps[warp][threadIdx.x];
    y[blockIdx.x * length + threadIdx.x] = total;
  }
}
