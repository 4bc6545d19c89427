// cimc._core: the driver, as it is. The package around it adds defaults, types and documentation.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <utility>

#include "support/data/data_files.h"
#include "support/data/labels.h"
#include "tools/api/target_advice.h"
#include "tools/driver.h"
#include "tools/python/array_model.h"
#include "tools/stats/target_json.h"
#include "tools/stats/top_meter.h"

namespace nb = nanobind;

namespace cimc::inline tools {
namespace {

using Path = std::filesystem::path;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// ONNX names and file names may hold any bytes.
nb::str to_text(std::string_view text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

/// Long calls do this between samples, so that Ctrl-C ends them. Needs the GIL.
void check_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

nb::object to_array(Tensor tensor) {
  using Storage = std::vector<std::byte>;
  auto* storage = new Storage(std::move(tensor.bytes));
  const nb::capsule owner(storage, [](void* p) noexcept { delete static_cast<Storage*>(p); });
  nb::ndarray<nb::numpy, uint8_t> bytes(storage->data(), {storage->size()}, owner);
  return bytes.cast().attr("view")(to_string(tensor.type)).attr("reshape")(tensor.shape);
}

/// Reads a Python iterator of dicts from a name to (type, shape, bytes).
class IteratorSamples : public Samples {
 public:
  explicit IteratorSamples(nb::handle iterator) : iterator_(iterator) {}

  std::optional<Tensors> next() override {
    const nb::gil_scoped_acquire gil;
    check_signals();
    const nb::object item = nb::steal(PyIter_Next(iterator_.ptr()));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    if (!item.is_valid()) return std::nullopt;
    Tensors tensors;
    for (const auto [name, array] : nb::cast<nb::dict>(item)) {
      const auto [type, shape, bytes] = nb::cast<std::tuple<DType, Shape, Bytes>>(array);
      const auto data = std::as_bytes(std::span(bytes.data(), bytes.size()));
      tensors[nb::cast<std::string>(name)] = {type, shape, {data.begin(), data.end()}};
    }
    return tensors;
  }

  std::optional<int64_t> count() const override { return std::nullopt; }

 private:
  nb::handle iterator_;
};

Data to_data(nb::handle path_or_iterator, IteratorSamples& samples) {
  if (PyIter_Check(path_or_iterator.ptr()) != 0) return &samples;
  return nb::cast<Path>(path_or_iterator);
}

QuantizedModel quantize_model(nb::handle model, const std::string& name, nb::handle calibration,
                              QuantizeOptions options) {
  ModelSource source;
  if (nb::bytes bytes; nb::try_cast(model, bytes)) {
    source = ModelBytes{{bytes.c_str(), bytes.size()}, name};
  } else {
    source = nb::cast<Path>(model);
  }
  IteratorSamples samples(calibration);
  if (!calibration.is_none()) options.calibration = to_data(calibration, samples);
  const nb::gil_scoped_release no_gil;
  return QuantizedModel::from(source, options);
}

/// Hands each sample's outputs to `sink`, which holds the GIL.
template <class Sink>
void simulate(const CompiledModel& model, nb::handle inputs, const RunOptions& options, Sink sink) {
  IteratorSamples samples(inputs);
  const Data data = to_data(inputs, samples);
  const nb::gil_scoped_release no_gil;
  model.run(data, options, [&](SampleResult result) {
    const nb::gil_scoped_acquire gil;
    check_signals();
    sink(std::move(result.outputs));
  });
}

nb::list run_model(const CompiledModel& model, nb::handle inputs, const RunOptions& options) {
  nb::list results;
  simulate(model, inputs, options, [&](Tensors outputs) {
    nb::dict arrays;
    for (auto& [name, tensor] : outputs) arrays[to_text(name)] = to_array(std::move(tensor));
    results.append(arrays);
  });
  return results;
}

TopMeter make_meter(const CompiledModel& model, nb::handle inputs, nb::handle labels,
                    std::string_view chosen) {
  const std::vector<TensorInfo>& outputs = model.program().outputs;
  Path file, samples;
  if (!nb::try_cast(labels, file))
    return {nb::cast<std::vector<int64_t>>(labels), "labels", outputs, chosen};
  const auto names = nb::try_cast(inputs, samples) ? list_data_files(samples) : std::vector<Path>();
  return {read_labels(file, names), file.string(), outputs, chosen};
}

double top1(const CompiledModel& model, nb::handle inputs, nb::handle labels,
            const RunOptions& options) {
  TopMeter meter = make_meter(model, inputs, labels, options.scored_output);
  simulate(model, inputs, options, [&](const Tensors& outputs) { meter.add(outputs); });
  meter.finish();
  return meter.top1();
}

nb::list describe(const std::vector<TensorInfo>& tensors) {
  nb::list list;
  for (const TensorInfo& tensor : tensors) {
    list.append(nb::make_tuple(to_text(tensor.name), to_string(tensor.type), tensor.shape));
  }
  return list;
}

void bind_errors(nb::module_& m) {
  static const nb::handle error = PyErr_NewExceptionWithDoc(
      "cimc.Error", "Bad input. The message gives the place, cause and remedy.", nullptr, nullptr);
  static const nb::handle internal = PyErr_NewExceptionWithDoc(
      "cimc.InternalError", "A bug in cimc.", PyExc_RuntimeError, nullptr);
  m.attr("Error") = error;
  m.attr("InternalError") = internal;
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& e) {
      PyErr_SetObject(error.ptr(), to_text(e.what()).ptr());
    } catch (const std::logic_error& e) {
      PyErr_SetObject(internal.ptr(), to_text(e.what()).ptr());
    }
  });
}

void bind_options(nb::module_& m) {
  nb::enum_<DType> types(m, "DType");
  for (const DType type : {DType::kFloat32, DType::kUint8, DType::kInt8, DType::kUint16,
                           DType::kInt16, DType::kInt32, DType::kInt64, DType::kBool,
                           DType::kFloat16, DType::kFloat64, DType::kUint32, DType::kUint64}) {
    types.value(std::string(to_string(type)).c_str(), type);
  }
  nb::enum_<ScheduleKind>(m, "Schedule")
      .value("auto", ScheduleKind::kAuto)
      .value("threshold", ScheduleKind::kThreshold)
      .value("layerwise", ScheduleKind::kLayerwise);
  nb::enum_<MappingKind>(m, "Mapping")
      .value("auto", MappingKind::kAuto)
      .value("im2col", MappingKind::kIm2col)
      .value("sdk", MappingKind::kSdk)
      .value("block", MappingKind::kBlock);
  nb::enum_<Objective>(m, "Objective")
      .value("latency", Objective::kLatency)
      .value("energy", Objective::kEnergy)
      .value("traffic", Objective::kTraffic)
      .value("activations", Objective::kActivations)
      .value("edp", Objective::kEdp);
  nb::class_<PlanOptions>(m, "PlanOptions")
      .def(nb::init<>())
      .def_rw("schedule", &PlanOptions::schedule)
      .def_rw("size_threshold", &PlanOptions::size_threshold)
      .def_rw("weight_threshold", &PlanOptions::weight_threshold)
      .def_rw("mapping", &PlanOptions::mapping)
      .def_rw("objective", &PlanOptions::objective)
      .def_rw("batch", &PlanOptions::batch)
      .def_rw("steady", &PlanOptions::steady);
  nb::class_<Preprocessing>(m, "Preprocessing")
      .def(nb::init<>())
      .def_rw("resize", &Preprocessing::resize)
      .def_rw("crop", &Preprocessing::crop)
      .def_rw("bgr", &Preprocessing::bgr)
      .def_rw("scale", &Preprocessing::scale)
      .def_rw("mean", &Preprocessing::mean)
      .def_rw("deviation", &Preprocessing::deviation);
  nb::class_<QuantizeOptions>(m, "QuantizeOptions")
      .def(nb::init<>())
      .def_rw("shapes", &QuantizeOptions::shapes)
      .def_rw("preprocessing", &QuantizeOptions::preprocessing)
      .def_rw("constants", &QuantizeOptions::constants)
      .def_rw("on_host", &QuantizeOptions::on_host)
      .def_rw("strict", &QuantizeOptions::strict)
      .def_rw("timing_only", &QuantizeOptions::timing_only);
  nb::class_<SimulatorOptions>(m, "SimulatorOptions")
      .def_rw("ideal", &SimulatorOptions::ideal)
      .def_rw("seed", &SimulatorOptions::seed)
      .def_rw("age_seconds", &SimulatorOptions::age_seconds);
  nb::class_<RunOptions>(m, "RunOptions")
      .def(nb::init<>())
      .def_rw("simulator", &RunOptions::simulator)
      .def_rw("settings", &RunOptions::settings)
      .def_rw("scored_output", &RunOptions::scored_output);
}

void bind_targets(nb::module_& m) {
  using Settings = std::vector<std::string>;
  nb::class_<Target>(m, "Target")
      .def_ro("name", &Target::name)
      .def("to_toml", [](const Target& target) { return to_toml(target); })
      .def("to_json", [](const Target& target) { return target_json(target).compact(); });
  m.def("builtin_targets", &builtin_targets);
  m.def("load_target", [](const Path& name_or_file, const Settings& settings) {
    Target target = load_target(name_or_file.native(), settings);
    advise_on_target(target, settings);
    return target;
  });
  m.def("parse_target",
        [](std::string_view toml, std::string_view where, const Settings& settings) {
          Target target = parse_target(toml, where, settings);
          advise_on_target(target, settings);
          return target;
        });
}

void bind_models(nb::module_& m) {
  nb::class_<CompiledModel>(m, "CompiledModel")
      .def_static("load", &CompiledModel::load, WithoutGil())
      .def("save", &CompiledModel::save, WithoutGil())
      .def("write_report", &write_report, WithoutGil())
      .def("write_trace", &write_trace, WithoutGil())
      .def("run", &run_model)
      .def("top1", &top1)
      .def("target", [](const CompiledModel& c) { return c.program().target; })
      .def("inputs", [](const CompiledModel& c) { return describe(c.program().inputs); })
      .def("outputs", [](const CompiledModel& c) { return describe(c.program().outputs); })
      .def(
          "statistics", [](const CompiledModel& c) { return to_json(c.statistics()); },
          WithoutGil())
      .def("summary", [](const CompiledModel& c, bool with_layers) {
        return to_text(to_summary(c.statistics(), with_layers));
      });
  nb::class_<QuantizedModel>(m, "QuantizedModel")
      .def("compile", &QuantizedModel::compile, WithoutGil())
      .def(
          "measure",
          [](const QuantizedModel& model, const Target& target, const PlanOptions& options) {
            return to_json(model.measure(target, options));
          },
          WithoutGil())
      .def("export_onnx", [](const QuantizedModel& model) {
        std::string bytes;
        {
          const nb::gil_scoped_release no_gil;
          bytes = model.export_onnx();
        }
        return nb::bytes(bytes.data(), bytes.size());
      });
  m.def("quantize", &quantize_model, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  m.def("weight_files", &weight_files_of, WithoutGil());
  nb::class_<ThreadLimit>(m, "ThreadLimit").def(nb::init<int>());
}

}  // namespace
}  // namespace cimc::inline tools

NB_MODULE(_core, m) {
  m.attr("__version__") = CIMC_VERSION;
  cimc::bind_errors(m);
  cimc::bind_options(m);
  cimc::bind_targets(m);
  cimc::bind_array_model(m);
  cimc::bind_models(m);
}
