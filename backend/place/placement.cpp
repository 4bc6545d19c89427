#include "backend/place/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <ranges>

#include "backend/mapping/splitting.h"
#include "backend/place/array_packer.h"
#include "support/error.h"

namespace cimc::inline backend {
namespace {

/// One way to run a layer, before its number of copies is known.
struct Option {
  Mapping mapping;
  int64_t lane_size = 1, most_copies = 1;
  double area = 0;    // Of one copy, in arrays.
  double time = 0;    // That copies divide.
  double burden = 0;  // That they do not: the layer's share of all cores and of the SRAM's port.
};

struct Tenant {
  const Layer* layer = nullptr;
  ConvShape shape;
  std::vector<Option> options;
};

struct Choice {
  const Option* option = nullptr;
  int64_t copies = 1;
  bool operator==(const Choice&) const = default;
};

/// How many of the mapping's largest sub-operators one array holds.
int64_t sub_operators_per_array(const Mapping& mapping, const Target::Array& array) {
  return (array.rows / std::min(mapping.tile.rows(), array.block_rows)) *
         (array.cols / std::min(mapping.tile.cols(), array.block_cols));
}

/// The arrays that one sub-operator takes, counting half of what it leaves too small for its like.
double sub_operator_area(const Mapping& mapping, const Target::Array& array) {
  const int64_t rows =
      std::min(ceil_div(mapping.written_rows, mapping.sub_operators), array.block_rows);
  const int64_t cols = std::min(mapping.tile.cols(), array.block_cols);
  return (ratio(mapping.cells, mapping.sub_operators * array.rows * array.cols) +
          ratio(1, (array.rows / rows) * (array.cols / cols))) /
         2;
}

void add_options(Tenant& tenant, const Mapping& mapping, int64_t images, const Target& target,
                 const PlanOptions& plan, double lane_area) {
  const ConvShape& shape = tenant.shape;
  const Tile& tile = mapping.tile;
  const int64_t cores = target.cores.count, subs = mapping.sub_operators,
                slices = mapping.out_slices(shape);
  const Work whole{images, shape.y.outputs, shape.x.outputs, shape.groups * shape.out_channels};
  const int64_t blocks =
      images * ceil_div(whole.rows, tile.y.advance) * ceil_div(whole.cols, tile.x.advance);
  const double area = sub_operator_area(mapping, target.array);
  if (cores == 1) lane_area = 0;
  const Preference preference(target, plan.objective);

  for (int64_t size = cores == 1 ? subs : 1;; size = std::min(next_count(size), subs)) {
    const Spread spread{1, size};
    const int64_t lanes = spread.lanes(mapping);
    if (cores > 1 && size > target.cores.arrays * sub_operators_per_array(mapping, target.array))
      break;
    if (const auto blocking = block_conv(shape, mapping, whole, target, preference, spread)) {
      const PieceCost& cost = blocking->cost;
      const int64_t partial_bytes =
          8 * (lanes - 1) * images * whole.rows * whole.cols * whole.channels;
      const double shared = ratio(cost.activations * target.array.activation_cycles, cores) +
                            ratio(partial_bytes, target.sram.bytes_per_cycle);
      const bool by_time =
          plan.objective == Objective::kLatency || plan.objective == Objective::kTraffic;
      tenant.options.push_back(
          {.mapping = mapping,
           .lane_size = size,
           .most_copies = std::clamp<int64_t>(cores / (slices * lanes), 1, blocks),
           .area = (area * static_cast<double>(subs) + lane_area * static_cast<double>(lanes)) *
                   static_cast<double>(slices),
           .time = by_time ? cost.cycles : 1e-3 * cost.cycles,
           .burden = preference(
               {.cycles = shared, .energy = cost.energy, .activations = cost.activations})});
    }
    if (size == subs) break;
  }
}

/// The mappings that none beats on both area and activations, give or take a little.
std::vector<Mapping> shortlist(std::vector<Mapping> mappings, const ConvShape& shape,
                               const Target& target) {
  const auto area = [&](const Mapping& m) {
    return sub_operator_area(m, target.array) *
           static_cast<double>(m.sub_operators * m.out_slices(shape));
  };
  std::ranges::stable_sort(mappings, {}, area);
  double fewest = 1e30;
  std::vector<Mapping> kept;
  for (const Mapping& m : mappings) {
    const auto activations =
        static_cast<double>(m.sub_operators * m.out_slices(shape) *
                            m.tile.y.sweep(shape.y.outputs) * m.tile.x.sweep(shape.x.outputs));
    if (activations <= 1.1 * fewest) kept.push_back(m);
    fewest = std::min(fewest, activations);
  }
  return kept;
}

/// The zeros of a tile are cells too, and on most analog devices each adds errors but no signal, so
/// the automatic choice keeps them in the minority. Each of a tile's pixels also has errors of its
/// own, which lay a pattern over the map; a kernel of few weights averages too few to bear that.
/// On large maps such care would take most of the network's time, for a fraction of a decibel.
std::vector<Mapping> quiet_enough(std::vector<Mapping> mappings, const ConvShape& shape,
                                  const Target& target, const PlanOptions& plan) {
  constexpr int64_t kLargeMap = int64_t{64} * 64;
  if (shape.y.outputs * shape.x.outputs > kLargeMap) return mappings;
  const bool zeros_are_noisy = target.analog && target.analog->device != "sonos";
  const auto is_noisy = [](const Mapping& m) {
    constexpr int64_t kFewWeights = 32;
    const Tile& t = m.tile;
    if (t.groups > 1 || t.in_channels * t.out_channels == 1) return false;
    const bool few = m.in_slices * (t.compact_rows() - t.bias_rows) < kFewWeights;
    return 2 * m.weight_cells <= m.cells || (few && t.y.outputs() * t.x.outputs() > 1);
  };
  if (zeros_are_noisy && plan.mapping == MappingKind::kAuto &&
      plan.objective != Objective::kActivations && !std::ranges::all_of(mappings, is_noisy)) {
    std::erase_if(mappings, is_noisy);
  }
  return mappings;
}

/// The best option and number of copies, if an array costs `price` cycles.
Choice choose(const Tenant& tenant, double price) {
  Choice best;
  double least = 0;
  for (const Option& option : tenant.options) {
    const double copies = std::clamp(std::round(std::sqrt(option.time / (price * option.area))),
                                     1.0, static_cast<double>(option.most_copies));
    const double cost = option.time / copies + option.burden + price * option.area * copies;
    if (best.option == nullptr || cost < least)
      best = {&option, static_cast<int64_t>(copies)}, least = cost;
  }
  return best;
}

/// On a nearly full chip, small lanes fill the gaps that large ones leave on each core.
void keep_smallest_lanes(std::vector<Option>& options) {
  const int64_t least = std::ranges::min_element(options, {}, &Option::lane_size)->lane_size;
  std::erase_if(options, [&](const Option& option) { return option.lane_size > least; });
}

/// Seats the lanes of all layers on the cores.
class Seating {
 public:
  Seating(const std::vector<Tenant>& tenants, const std::vector<Choice>& choices,
          const Target& target)
      : target_(target) {
    for (const auto& [tenant, choice] : std::views::zip(tenants, choices))
      add_lanes(tenant, choice);
  }

  /// Dealt round in the layers' order, neighbours run side by side on different cores, and each
  /// core has early and late layers alike to keep it busy. With the largest first, more fits.
  std::optional<Placement> run() && {
    if (seat_all()) return std::move(placement_);
    std::ranges::stable_sort(requests_, std::greater{}, &Request::size);
    if (seat_all()) return std::move(placement_);
    return std::nullopt;
  }

 private:
  struct Request {
    ResidentLayer::Lane* lane = nullptr;
    std::vector<Rectangle> rectangles;

    int64_t size() const { return rectangles[0].rows.size() * rectangles[0].cols.size(); }
  };

  void add_lanes(const Tenant& tenant, const Choice& choice) {
    const Option& option = *choice.option;
    const ConvShape& shape = tenant.shape;
    ResidentLayer& layer = placement_[tenant.layer] = {
        .mapping = option.mapping,
        .spread = {choice.copies, option.lane_size},
        .slices = output_slices(shape, option.mapping, {0, shape.groups * shape.out_channels})};
    layer.lanes.assign(choice.copies,
                       std::vector<std::vector<ResidentLayer::Lane>>(layer.slices.size()));
    for (size_t slice = 0; slice < layer.slices.size(); ++slice) {
      std::vector<Rectangle> all;
      for (const KernelSlice& part : kernel_slices(shape, option.mapping, layer.slices[slice])) {
        all.append_range(cut_matrix(part.tile, target_.array));
      }
      const int64_t count = std::min(layer.spread.lanes(option.mapping), std::ssize(all));
      for (auto& copy : layer.lanes) {
        copy[slice].resize(count);
        for (int64_t lane = 0; lane < count; ++lane) {
          const Range part = even_part(std::ssize(all), count, lane);
          requests_.push_back(
              {&copy[slice][lane], {all.begin() + part.begin, all.begin() + part.end}});
        }
      }
    }
  }

  bool seat_all() {
    std::vector<ArrayPacker> cores(target_.cores.count, ArrayPacker(target_));
    int64_t next = 0;
    for (const Request& request : requests_) {
      const int64_t last = next + target_.cores.count;
      while (next < last && !try_seat(request, cores[next % target_.cores.count])) ++next;
      if (next == last) return false;
      request.lane->core = next++ % target_.cores.count;
    }
    return true;
  }

  static bool try_seat(const Request& request, ArrayPacker& packer) {
    ArrayPacker trial = packer;
    request.lane->seats.clear();
    for (const auto& [rows, cols] : request.rectangles) {
      const auto seat = trial.place(rows.size(), cols.size());
      if (!seat) return false;
      request.lane->seats.push_back(*seat);
    }
    packer = std::move(trial);
    return true;
  }

  const Target& target_;
  Placement placement_;
  std::vector<Request> requests_;
};

int64_t least_cells(const Tenant& tenant) {
  return tenant.shape.weights() +
         tenant.shape.bias_rows * tenant.shape.groups * tenant.shape.out_channels;
}

int64_t cell_count(const Target& target) {
  return target.cores.count * target.cores.arrays * target.array.rows * target.array.cols;
}

int64_t least_cells(const std::vector<Tenant>& tenants) {
  int64_t cells = 0;
  for (const Tenant& tenant : tenants) cells += least_cells(tenant);
  return cells;
}

[[noreturn]] void refuse(std::vector<Tenant> tenants, const Network& network,
                         const Target& target) {
  const int64_t need = least_cells(tenants);
  std::ranges::stable_sort(tenants, std::greater{}, [](const Tenant& t) { return least_cells(t); });
  std::string largest;
  for (const Tenant& tenant : tenants | std::views::take(3)) {
    largest += fmt::format("{}'{}' {}", largest.empty() ? "" : ", ", tenant.layer->name,
                           least_cells(tenant));
  }
  throw Error(
      network.name,
      fmt::format("it needs {} cells{}, and {} has {} (its largest layers: {})", need,
                  need <= cell_count(target) ? " and the gaps between their rectangles" : "",
                  target.name, cell_count(target), largest),
      "it does not fit, so add arrays or cores, or use a rewritable target");
}

}  // namespace

Placement place(const Network& network, const Target& target, const PlanOptions& options,
                double lane_area) {
  std::vector<Tenant> tenants;
  std::vector<int64_t> images;
  for (const auto& step : network.steps) {
    const auto* graph = std::get_if<Graph>(&step);
    if (graph == nullptr) continue;
    for (const Layer& layer : graph->layers) {
      if (!std::holds_alternative<Conv>(layer.op)) continue;
      tenants.push_back({&layer, conv_shape(*graph, layer, target)});
      images.push_back(graph->values[layer.output].extent.images * options.batch);
    }
  }
  if (least_cells(tenants) > cell_count(target)) refuse(tenants, network, target);
  for (auto&& [tenant, count] : std::views::zip(tenants, images)) {
    const auto all = mapping_candidates(tenant.shape, target, options, tenant.layer->name);
    for (const Mapping& mapping :
         shortlist(quiet_enough(all, tenant.shape, target, options), tenant.shape, target))
      add_options(tenant, mapping, count, target, options, lane_area);
    if (tenant.options.empty()) {
      throw Error(fmt::format("layer '{}'", tenant.layer->name),
                  "it does not fit one core's arrays, nor the partial sums of several the SRAM",
                  "raise cores.arrays or sram.kib, or use another --mapping");
    }
  }

  // The lowest price for an array at which all that the layers ask for still fits.
  std::optional<Placement> best;
  std::vector<Choice> fitted, failed;
  const auto fits = [&](double price) {
    std::vector<Choice> choices;
    double area = 0;
    for (const Tenant& tenant : tenants) {
      choices.push_back(choose(tenant, price));
      area += choices.back().option->area * static_cast<double>(choices.back().copies);
    }
    if (best && choices == fitted) return true;
    if (best && (choices == failed ||
                 area > 1.5 * static_cast<double>(target.cores.count * target.cores.arrays)))
      return false;
    auto placement = Seating(tenants, choices, target).run();
    (placement ? fitted : failed) = choices;
    if (placement) best = std::move(placement);
    return choices == fitted && best;
  };
  double low = 1e-2, high = 1e16;
  if (!fits(high)) {
    for (Tenant& tenant : tenants) keep_smallest_lanes(tenant.options);
    failed.clear();  // It points to options that have moved.
    if (!fits(high)) refuse(tenants, network, target);
  }
  while (high > 1.02 * low) {
    const double middle = std::sqrt(low * high);
    (fits(middle) ? high : low) = middle;
  }
  return std::move(best).value();
}

}  // namespace cimc::inline backend
