#pragma once

#include_next <absl/base/config.h>

// With this, Protobuf adds a member to each message, which the uninstrumented libonnx lacks.
#undef ABSL_HAVE_THREAD_SANITIZER
