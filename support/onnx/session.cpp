#include "support/onnx/session.h"

#include <fmt/format.h>
#include <onnxruntime_cxx_api.h>

#include <cstring>
#include <utility>
#include <vector>

#include "support/error.h"
#include "support/onnx/onnx_walk.h"

namespace cimc::inline support {
namespace {

/// Never destroyed, since a session may outlive any static object. Failures reach us as exceptions,
/// so the log would only repeat them.
Ort::Env& environment() {
  static Ort::Env& env = *[] {
    auto* made = new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "cimc");
    made->DisableTelemetryEvents();
    return made;
  }();
  return env;
}

void refuse_external_data(std::string_view model_bytes, const std::string& where) {
  // External data is named under this key, so most models need no second parse.
  constexpr std::string_view kKey = "location";
  if (!memmem(model_bytes.data(), model_bytes.size(), kKey.data(), kKey.size())) return;
  onnx::ModelProto model;
  if (!model.ParseFromString(model_bytes)) {
    throw Error(where, "this is not an ONNX model", "compile the model again");
  }
  for_each_tensor(model, [&](const onnx::TensorProto& tensor) {
    if (tensor.data_location() != onnx::TensorProto::EXTERNAL) return;
    if (tensor.external_data().empty()) return;  // It names no file.
    throw Error(where, fmt::format("tensor '{}' refers to external data", tensor.name()),
                "compile the model again with its weight file beside it");
  });
}

bool is_dtype(ONNXTensorElementDataType type) {
  return type >= ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT &&
         type <= ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64 &&
         type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;
}

TensorView to_view(Ort::ConstValue value, std::string_view name, std::string_view where) {
  if (!value.IsTensor() || !is_dtype(value.GetTensorTypeAndShapeInfo().GetElementType())) {
    throw Error(where, fmt::format("output '{}' is not a tensor of plain numbers", name),
                "export the model with float, integer or bool tensors as its outputs");
  }
  const auto info = value.GetTensorTypeAndShapeInfo();
  const auto type = static_cast<DType>(info.GetElementType());
  const auto* data = static_cast<const std::byte*>(value.GetTensorRawData());
  return {.type = type,
          .shape = info.GetShape(),
          .bytes = {data, data + info.GetElementCount() * byte_size(type)}};
}

Ort::Value borrow(const TensorView& tensor) {
  static const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
  return Ort::Value::CreateTensor(memory, const_cast<std::byte*>(tensor.bytes.data()),
                                  tensor.bytes.size(), tensor.shape.data(), tensor.shape.size(),
                                  static_cast<ONNXTensorElementDataType>(tensor.type));
}

/// Of this thread's latest run. Nodes run on the thread that calls Run.
thread_local const Session::Visitor* tap_visitor = nullptr;

struct TapKernel {
  std::string name;

  // NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime calls it by this name.
  void Compute(OrtKernelContext* context) const {
    const Ort::ConstValue input = Ort::KernelContext(context).GetInput(0);
    (*tap_visitor)(name, to_view(input, name, name));
  }
};

// NOLINTBEGIN(readability-identifier-naming): the same.
struct TapOperator : Ort::CustomOpBase<TapOperator, TapKernel> {
  static const char* GetName() { return kTapOperator; }
  static size_t GetInputTypeCount() { return 1; }
  static size_t GetOutputTypeCount() { return 0; }
  static auto GetInputType(size_t /*index*/) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; }
  static auto GetOutputType(size_t /*index*/) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; }
  static void* CreateKernel(const OrtApi& /*api*/, const OrtKernelInfo* info) {
    return new TapKernel{Ort::ConstKernelInfo(info).GetNodeName()};
  }
};
// NOLINTEND(readability-identifier-naming)

/// Never destroyed, like the environment.
Ort::CustomOpDomain& tap_domain() {
  static Ort::CustomOpDomain& domain = *[] {
    auto* made = new Ort::CustomOpDomain(kTapDomain);
    made->Add(new TapOperator);
    return made;
  }();
  return domain;
}

Ort::SessionOptions to_ort(const SessionOptions& options) {
  Ort::SessionOptions result;
  result.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  result.SetIntraOpNumThreads(options.threads);
  result.SetGraphOptimizationLevel(options.optimize ? ORT_ENABLE_ALL : ORT_DISABLE_ALL);
  // With a pattern, later runs take one new block beside the memory that the first has freed.
  result.DisableMemPattern();
  result.AddConfigEntry("session.load_model_format", "ONNX");
  result.AddConfigEntry("session.intra_op.allow_spinning", "0");
  // Without VNNI, x86 saturates uint8 by int8 products. Where it optimizes, this avoids them.
  result.AddConfigEntry("session.x64quantprecision", "1");
  // Fused with its QuantizeLinear, a Softmax gives results far from the model's own.
  result.AddConfigEntry("session.disable_quant_qdq", "1");
  // One folds a zero Pad into MaxPool, whose padding is not zero. Another can swallow a Conv
  // whose result is also an output. The third crashes on CastLike of a float16 constant.
  result.AddConfigEntry(
      "optimization.disable_specified_optimizers",
      "Pad_Fusion;ConvAddActivationFusion;FuseFp16InitializerToFp32NodeTransformer");
  if (options.taps) result.Add(tap_domain());
  for (const auto& [name, tensor] : options.initializers) {
    std::vector<Ort::Value> values;
    values.push_back(borrow(tensor));
    result.AddExternalInitializers({name}, values);
  }
  return result;
}

std::vector<const char*> c_strings(const std::vector<std::string>& names) {
  std::vector<const char*> result;
  for (const std::string& name : names) result.push_back(name.c_str());
  return result;
}

}  // namespace

struct Session::State {
  std::string where;
  Ort::Session session{nullptr};
  std::vector<std::string> inputs, outputs;
};

Session::Session(std::string_view model_bytes, const SessionOptions& options)
    : state_(std::make_unique<State>(options.where)) {
  refuse_external_data(model_bytes, options.where);
  try {
    Ort::Env& env = environment();
    state_->session = Ort::Session(env, model_bytes.data(), model_bytes.size(), to_ort(options));
    state_->inputs = state_->session.GetInputNames();
    state_->outputs = state_->session.GetOutputNames();
  } catch (const Ort::Exception& error) {
    throw Error(options.where, fmt::format("ONNX Runtime cannot load it ({})", error.what()),
                "export the model with standard operators and types");
  }
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

std::vector<TensorInfo> Session::outputs() const {
  std::vector<TensorInfo> infos;
  for (size_t i = 0; i < state_->outputs.size(); ++i) {
    const Ort::TypeInfo type = state_->session.GetOutputTypeInfo(i);
    if (type.GetONNXType() != ONNX_TYPE_TENSOR) continue;
    const auto tensor = type.GetTensorTypeAndShapeInfo();
    infos.push_back(
        {state_->outputs[i], static_cast<DType>(tensor.GetElementType()), tensor.GetShape()});
  }
  return infos;
}

int64_t Session::peak_run_bytes() const {
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const Ort::KeyValuePairs bytes = Ort::Allocator(state_->session, memory).GetStats();
  return std::stoll(bytes.GetValue("MaxInUse")) - std::stoll(bytes.GetValue("InUse"));
}

Tensors Session::run(const Tensors& tensors) const {
  TensorViews views;
  for (const auto& [name, tensor] : tensors) views[name] = TensorView::of(tensor);
  Tensors result;
  run(views, [&](const std::string& name, const TensorView& view) { result[name] = view.copy(); });
  return result;
}

void Session::run(const TensorViews& tensors, const Visitor& visit) const {
  try {
    std::vector<Ort::Value> inputs;
    for (const std::string& name : state_->inputs) {
      const auto found = tensors.find(name);
      if (found == tensors.end()) {
        throw Error(state_->where, fmt::format("input '{}' is missing", name),
                    "give an array for each input of the model");
      }
      inputs.push_back(borrow(found->second));
    }
    tap_visitor = &visit;
    std::vector<Ort::Value> outputs = state_->session.Run(
        Ort::RunOptions{nullptr}, c_strings(state_->inputs).data(), inputs.data(), inputs.size(),
        c_strings(state_->outputs).data(), state_->outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Ort::Value output = std::move(outputs[i]);  // Freed as soon as it is visited.
      visit(state_->outputs[i], to_view(output.GetConst(), state_->outputs[i], state_->where));
    }
  } catch (const Ort::Exception& error) {
    throw Error(state_->where, fmt::format("ONNX Runtime cannot run it ({})", error.what()),
                "check that the input's shapes and values suit the model");
  }
}

}  // namespace cimc::inline support
