// RUN: ferrule-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{'threads' must be whole warps of 32, got 48}}
module attributes {tile.schedule = #tile.pointwise<threads = 48, vector = 1>} {}

// -----

// expected-error @+1 {{'threads' must be from 1 to 1024, got 0}}
module attributes {tile.schedule = #tile.pointwise<threads = 0, vector = 1>} {}

// -----

// expected-error @+1 {{'threads' must be from 1 to 1024, got 2048}}
module attributes {tile.schedule = #tile.pointwise<threads = 2048, vector = 1>} {}

// -----

// expected-error @+1 {{'vector' must be a power of two, got 3}}
module attributes {tile.schedule = #tile.pointwise<threads = 32, vector = 3>} {}

// -----

// expected-error @+1 {{'vector' must be from 1 to 16, got 32}}
module attributes {tile.schedule = #tile.pointwise<threads = 32, vector = 32>} {}

// -----

// expected-error @+1 {{'threads' must be whole warps}}
module attributes {tile.schedule = #tile.rows<threads = 16, lanes = 1, vector = 1>} {}

// -----

// expected-error @+1 {{'threads' must be a power of two, got 96}}
module attributes {tile.schedule = #tile.rows<threads = 96, lanes = 32, vector = 1>} {}

// -----

// expected-error @+1 {{'lanes' must be from 1 to 32, got 64}}
module attributes {tile.schedule = #tile.rows<threads = 32, lanes = 64, vector = 1>} {}

// -----

// expected-error @+1 {{'vector' must be from 1 to 64, got 0}}
module attributes {tile.schedule = #tile.rows<threads = 32, lanes = 32, vector = 0>} {}

// -----

// expected-error @+1 {{'rows' must be from 1 to 16, got 32}}
module attributes {tile.schedule = #tile.rows<threads = 32, lanes = 1, vector = 1, rows = 32>} {}

// -----

// expected-error @+1 {{'threads' must be whole warps}}
module attributes {tile.schedule = #tile.direct<threads = 1, channels = 1, positions = 1>} {}

// -----

// expected-error @+1 {{'channels' must be from 1 to 16, got 17}}
module attributes {tile.schedule = #tile.direct<threads = 32, channels = 17, positions = 1>} {}

// -----

// expected-error @+1 {{'positions' must be from 1 to 16, got 0}}
module attributes {tile.schedule = #tile.direct<threads = 32, channels = 1, positions = 0>} {}

// -----

// expected-error @+1 {{'lines' must be from 1 to 8, got 9}}
module attributes {tile.schedule = #tile.direct<threads = 32, channels = 1, positions = 1, lines = 9>} {}

// -----

// expected-error @+1 {{'channels' must be from 1 to 32, got 33}}
module attributes {tile.schedule = #tile.stream<channels = 33, positions = 1, lanes = 1, groups = 1, unroll = 1, exchange = none>} {}

// -----

// expected-error @+1 {{'positions' must be from 1 to 64, got 65}}
module attributes {tile.schedule = #tile.stream<channels = 1, positions = 65, lanes = 1, groups = 1, unroll = 1, exchange = none>} {}

// -----

// expected-error @+1 {{'lanes' must be a power of two, got 24}}
module attributes {tile.schedule = #tile.stream<channels = 1, positions = 1, lanes = 24, groups = 1, unroll = 1, exchange = none>} {}

// -----

// expected-error @+1 {{'groups' must be from 1 to 1024, got 0}}
module attributes {tile.schedule = #tile.stream<channels = 1, positions = 1, lanes = 1, groups = 0, unroll = 1, exchange = none>} {}

// -----

// expected-error @+1 {{'unroll' must be from 1 to 32, got 33}}
module attributes {tile.schedule = #tile.stream<channels = 1, positions = 1, lanes = 1, groups = 1, unroll = 33, exchange = none>} {}

// -----

// expected-error @+1 {{'rows' must be from 1 to 256, got 320}}
module attributes {tile.schedule = #tile.gemm<rows = 320, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct>} {}

// -----

// expected-error @+1 {{'rows' must be a multiple of 64 for each consumer, got 192}}
module attributes {tile.schedule = #tile.gemm<rows = 192, columns = 16, depth = 16, stages = 2, consumers = 2, drain = direct>} {}

// -----

// expected-error @+1 {{'columns' must be from 1 to 256, got 264}}
module attributes {tile.schedule = #tile.gemm<rows = 64, columns = 264, depth = 16, stages = 2, consumers = 1, drain = direct>} {}

// -----

// expected-error @+1 {{'columns' must be a multiple of 8, got 12}}
module attributes {tile.schedule = #tile.gemm<rows = 64, columns = 12, depth = 16, stages = 2, consumers = 1, drain = direct>} {}

// -----

// expected-error @+1 {{'depth' must be a power of two, got 24}}
module attributes {tile.schedule = #tile.gemm<rows = 64, columns = 16, depth = 24, stages = 2, consumers = 1, drain = direct>} {}

// -----

// expected-error @+1 {{'depth' must be from 1 to 128, got 256}}
module attributes {tile.schedule = #tile.gemm<rows = 64, columns = 16, depth = 256, stages = 2, consumers = 1, drain = direct>} {}

// -----

// expected-error @+1 {{'stages' must be from 1 to 16, got 17}}
module attributes {tile.schedule = #tile.gemm<rows = 64, columns = 16, depth = 16, stages = 17, consumers = 1, drain = direct>} {}

// -----

// expected-error @+1 {{'consumers' must be from 1 to 4, got 0}}
module attributes {tile.schedule = #tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 0, drain = direct>} {}

// -----

// expected-error @+1 {{'producers' must be from 1 to 2, got 3}}
module attributes {tile.schedule = #tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, producers = 3>} {}

// -----

// expected-error @+1 {{'producers' must be from 1 to 4, got 5}}
module attributes {tile.schedule = #tile.gemm<rows = 64, columns = 16, depth = 16, stages = 8, consumers = 1, drain = direct, producers = 5>} {}

// -----

// expected-error @+1 {{'producers' must be from 1 to 2, got 0}}
module attributes {tile.schedule = #tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, gather = true>} {}

// -----

// expected-error @+1 {{'resident' must be from 1 to 4, got 5}}
module attributes {tile.schedule = #tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, resident = 5>} {}

// -----

// expected-error @+1 {{'multicast' must be from 1 to 2, got 4}}
module attributes {tile.schedule = #tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, multicast = 4>} {}

// -----

// expected-error @+1 {{'split' must be from 1 to 8, got 9}}
module attributes {tile.schedule = #tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, split = 9>} {}

// -----

// expected-error @+1 {{'limit' must be from 1 to 2147483647, got -1}}
module attributes {tile.schedule = #tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, limit = -1>} {}

// -----

// expected-error @+1 {{a cluster cannot both 'multicast' and 'split'}}
module attributes {tile.schedule = #tile.gemm<rows = 64, columns = 16, depth = 16, stages = 2, consumers = 1, drain = direct, multicast = 2, split = 2>} {}
