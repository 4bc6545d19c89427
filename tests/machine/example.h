#pragma once

#include <string_view>

namespace cimc {

/// A program that uses every kind of value and instruction. It is not meant to pass the verifier.
inline constexpr std::string_view kEverything = R"(
target="pcm-64" "cores.count=2" "name=a } # chip"
batch=2
input {name="in \"put\"\\\n\xff\x01 # 名前" type=uint8 shape=[1, -1, 4]}
preprocessing {crop=false scale=0.5 mean=[1e-45 -0 inf -inf nan.ffc00123]}
layer {input_zero=[0 255] epilogue {bias=[-2147483648 7] combine=max table=[1.5] bytes=2}}
layer {pool {maximum=true y {kernel=3 pad_before=-1} row_divisors=[1 2]}}
layer {resample {x {taps=2 index=[0 1] weight=[2048 0]} phases=4}}
sub {layer=1 tile {y {kernel=3 behind=2} groups=2} rows=0..4 cols=2..0x10 adc_range=0.1}
preload {core=1 seat {array=2 row=3} src=9}
steady=true
prologue {load {load bytes=2}}
host {model="00ff10" op {node="n" op="LSTM" reason="line one\nline two"}}
segment {
  dram_bytes=64
  input {edge {tensor {name="x"} view=[2 2] order=[1 0] quantization {scale=[2] zero=3}} address=8}
  constant {address=16 bytes=[1 2 255]}
  code {
    fetch { fetch src=1 src_channel=0 rows=2 }
    load { load bytes=0x40  load dst=-2147483648 }
    store { store dst=2147483647 after fetch=1 vector1=2 }
    feed1 { loop 3 { feed src=8+8 piece=1+1 after fetch=1 load=0+1  feed dst=64-16 } feed }
    write0 { loop 2 { loop 3 { write array=1+1i-1j%0..4 rows=4 first=1 } } }
    array1 { mac sub=1 in_rows=2 }
    vector1 { drain spill=1 top=5  reduce pad_top=-1  sample in_left=3 }
  }
}
debug {layer {name="a" source {bytes=2}} layer {} group {stream=true layers=0..2} piece {}}
weights=[-128 127]
)";

}  // namespace cimc
