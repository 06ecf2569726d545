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

// expected-error @+1 {{'vector' must be a power of two, got 0}}
module attributes {tile.schedule = #tile.rows<threads = 32, lanes = 32, vector = 0>} {}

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
