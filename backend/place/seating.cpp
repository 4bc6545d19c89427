#include "backend/place/seating.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>

#include "backend/mapping/splitting.h"
#include "backend/place/array_packer.h"
#include "support/error.h"

namespace cimc::inline backend {
namespace {

class Seating {
 public:
  Seating(std::span<const LayoutChoice> choices, const Target& target) : target_(target) {
    for (const LayoutChoice& choice : choices) add_requests(choice);
  }

  /// Loads come out most even if the longest go first, and most fits if the largest do.
  bool seat() {
    std::ranges::stable_sort(requests_, std::greater{}, &Request::cycles);
    if (seat_all()) return true;
    std::ranges::stable_sort(requests_, std::greater{}, &Request::cells);
    if (seat_all()) return true;
    std::ranges::stable_sort(requests_, std::greater{}, &Request::largest);
    return seat_all(true);
  }

  /// Light cores run out of arrays first, so the busiest then trades shards for lighter ones.
  Placement balance() && {
    std::vector<Core> cores(target_.cores.count);
    for (Request& request : requests_) cores[request.shard->core].add(&request);
    while (relieve_busiest(cores)) continue;
    return describe_loads();
  }

 private:
  struct Request {
    PlacedLayer* layer = nullptr;
    PlacedLayer::Shard* shard = nullptr;
    std::vector<Rectangle> rectangles;
    double cycles = 0;
    int64_t cells = 0, largest = 0;
    int64_t large = 0;  // Its rectangles of which no two share an array.
  };

  struct Core {
    std::vector<Request*> requests;
    double load = 0;

    void add(Request* request) {
      requests.push_back(request);
      load += request->cycles;
    }
    /// Either may be null.
    Core traded(const Request* out, Request* in) const {
      Core core;
      for (Request* request : requests) {
        if (request != out) core.add(request);
      }
      if (in != nullptr) core.add(in);
      return core;
    }
    /// A quick test, before packing.
    bool may_take(const Request* in, const Request* out, const Target& target) const {
      if (in == nullptr) return true;
      int64_t cells = in->cells, large = in->large;
      for (const Request* own : requests) {
        if (own->layer == in->layer) return false;
        if (own != out) cells += own->cells, large += own->large;
      }
      return large <= target.cores.arrays &&
             cells <= target.cores.arrays * target.array.rows * target.array.cols;
    }
  };

  bool relieve_busiest(std::vector<Core>& cores) {
    struct Trade {
      double load = 0;  // Of the busier of the two afterwards.
      Core* other = nullptr;
      Request *out = nullptr, *in = nullptr;
    };
    Core& busiest = *std::ranges::max_element(cores, {}, &Core::load);
    std::vector<Trade> trades;
    for (Core& other : cores) {
      for (Request* out : busiest.requests) {
        const auto offer = [&](Request* in) {
          const double moved = out->cycles - (in != nullptr ? in->cycles : 0);
          const double load = std::max(busiest.load - moved, other.load + moved);
          if (load < 0.998 * busiest.load && other.may_take(out, in, target_) &&
              busiest.may_take(in, out, target_))
            trades.push_back({load, &other, out, in});
        };
        offer(nullptr);
        std::ranges::for_each(other.requests, offer);
      }
    }
    // Most that would help fail for room, and packing is slow.
    constexpr size_t kMostTries = 64;
    const auto best = std::span(trades).first(std::min(trades.size(), kMostTries));
    std::ranges::partial_sort(trades, trades.begin() + std::ssize(best), {}, &Trade::load);
    for (const auto& [load, other, out, in] : best) {
      const Core lighter = busiest.traded(out, in), heavier = other->traded(in, out);
      const auto there = seats_of(heavier), here = there ? seats_of(lighter) : std::nullopt;
      if (!here) continue;
      const auto move_in = [&](Core& core, const Core& after,
                               const std::vector<std::vector<Seat>>& seats) {
        core = after;
        for (const auto& [request, own] : std::views::zip(core.requests, seats))
          *request->shard = {&core - cores.data(), own};
      };
      move_in(busiest, lighter, *here);
      move_in(*other, heavier, *there);
      return true;
    }
    return false;
  }

  /// By request, if the core holds them all.
  std::optional<std::vector<std::vector<Seat>>> seats_of(const Core& core) const {
    ArrayPacker packer(target_);
    std::vector<std::vector<Seat>> all;
    for (const Request* request : core.requests) {
      if (!take_seats(*request, packer, all.emplace_back())) return std::nullopt;
    }
    return all;
  }

  static bool take_seats(const Request& request, ArrayPacker& packer, std::vector<Seat>& seats) {
    seats.clear();
    for (const auto& [rows, cols] : request.rectangles) {
      const auto seat = packer.place(rows.size(), cols.size());
      if (!seat) return false;
      seats.push_back(*seat);
    }
    return true;
  }

  void add_requests(const LayoutChoice& choice) {
    const Layout& layout = *choice.layout;
    const Mapping& mapping = layout.mapping;
    PlacedLayer& layer = placement_[choice.layer];
    layer = {.mapping = mapping, .replication = {choice.copies, layout.shard_size}};
    const double cycles = choice.cycles;
    if (layout.area == 0) {
      layer.shards.resize(choice.copies);
      for (auto& copy : layer.shards) {
        copy = {{PlacedLayer::Shard{}}};
        requests_.push_back({&layer, &copy[0][0], {}, cycles / 2});
      }
      return;
    }
    const std::vector<Range> slices = output_slices(mapping, {0, mapping.shape.channels()});
    const int64_t stacked =
        ceil_div(std::ssize(slices) * layer.replication.shards(mapping), target_.cores.count);
    layer.shards.assign(choice.copies, std::vector<std::vector<PlacedLayer::Shard>>(slices.size()));
    for (const auto& [slice, outputs] : slices | std::views::enumerate) {
      std::vector<Rectangle> all;
      for (const KernelSlice& part : kernel_slices(mapping, outputs))
        all.append_range(cut_matrix(part.tile, target_.array));
      const int64_t count = std::min(layer.replication.shards(mapping), std::ssize(all));
      for (auto& copy : layer.shards) {
        copy[slice].resize(count);
        for (int64_t shard = 0; shard < count; ++shard) {
          const Range part = even_part(std::ssize(all), count, shard);
          Request request{&layer,
                          &copy[slice][shard],
                          {&all[part.begin], all.data() + part.end},
                          cycles * ratio(part.size(), stacked * layout.shard_size)};
          for (const auto& [rows, cols] : request.rectangles) {
            request.cells += rows.size() * cols.size();
            request.large +=
                2 * rows.size() > target_.array.rows && 2 * cols.size() > target_.array.cols;
            request.largest = std::max(request.largest, rows.size() * cols.size());
          }
          requests_.push_back(std::move(request));
        }
      }
    }
  }

  /// Each shard goes to the least loaded core with room or, if `densely`, to the first. A layer's
  /// shards work at the same time, so they share a core only if they must.
  bool seat_all(bool densely = false) {
    const int64_t count = target_.cores.count;
    std::vector<ArrayPacker> packers(count, ArrayPacker(target_));
    std::vector<double> loads(count);
    std::map<const PlacedLayer*, std::vector<int64_t>> siblings;  // By core.
    std::vector<int64_t> cores(count);
    std::ranges::iota(cores, 0);
    for (const Request& request : requests_) {
      std::vector<int64_t>& beside = siblings.try_emplace(request.layer, count).first->second;
      const auto rank = [&](int64_t core) { return std::tuple(beside[core], loads[core], core); };
      if (!densely) std::ranges::sort(cores, {}, rank);
      const auto core =
          std::ranges::find_if(cores, [&](int64_t c) { return try_seat(request, packers[c]); });
      if (core == cores.end()) return false;
      request.shard->core = *core;
      loads[*core] += request.cycles;
      ++beside[*core];
    }
    return true;
  }

  static bool try_seat(const Request& request, ArrayPacker& packer) {
    ArrayPacker trial = packer;
    if (!take_seats(request, trial, request.shard->seats)) return false;
    packer = std::move(trial);
    return true;
  }

  Placement describe_loads() {
    std::map<PlacedLayer*, std::map<int64_t, int64_t>> counts;  // Of sub-operators, by core.
    for (const Request& request : requests_)
      counts[request.layer][request.shard->core] +=
          std::max<int64_t>(std::ssize(request.rectangles), 1);
    for (const auto& [layer, by_core] : counts) {
      const int64_t most = std::ranges::max(by_core | std::views::values);
      layer->replication.most_on_a_core = most;
      for (const auto& [core, count] : by_core) layer->cores.push_back({core, ratio(count, most)});
    }
    return std::move(placement_);
  }

  const Target& target_;
  Placement placement_;
  std::vector<Request> requests_;
};

}  // namespace

bool can_seat(std::span<const LayoutChoice> choices, const Target& target) {
  return Seating(choices, target).seat();
}

Placement seat_evenly(std::span<const LayoutChoice> choices, const Target& target) {
  Seating seating(choices, target);
  ensure(seating.seat(), "shards that fitted no longer do");
  return std::move(seating).balance();
}

}  // namespace cimc::inline backend
