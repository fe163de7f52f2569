// A layered drawing. An edge that skips layers passes through a waypoint in each, shared by all the edges of its
// source.
#include "explain/graph.h"

#include <fmt/core.h>

#include <algorithm>

#include "explain/markup.h"

namespace weft::tools {
namespace {

constexpr double kCharacterWidth = 7.3;
constexpr double kPadding = 10;
constexpr double kHeight = 24;
constexpr double kPitch = 50;
constexpr double kGap = 12;
constexpr int kSweeps = 12;

struct Node {
    size_t layer = 0;
    double width = 0;  ///< 0 for a waypoint.
    double x = 0;      ///< Of its middle.
    std::vector<size_t> above;
    std::vector<size_t> below;

    double y() const { return kGap + kHeight / 2 + kPitch * static_cast<double>(layer); }
};

double width_of(const std::string& name) {
    constexpr unsigned kWideLead = 0xE3;  // East Asian scripts take two columns.
    double columns = 0;
    for (const unsigned char byte : name) columns += (byte & 0xC0U) == 0x80U ? 0 : byte >= kWideLead ? 2 : 1;
    return columns * kCharacterWidth + 2 * kPadding;
}

class Drawing {
  public:
    explicit Drawing(const Outline& outline) : outline_(outline), nodes_(outline.stages.size()) {
        assign_layers();
        connect();
        for (size_t i = 0; i < nodes_.size(); ++i) {
            if (!is_drawn(i)) continue;
            layers_.resize(std::max(layers_.size(), nodes_[i].layer + 1));
            layers_[nodes_[i].layer].push_back(i);
        }
        for (const bool reorders : {true, false}) {
            for (int sweep = 0; sweep < kSweeps; ++sweep) {
                for (size_t i = 0; i < layers_.size(); ++i) {
                    const bool downwards = sweep % 2 == 0;
                    arrange(layers_[downwards ? i : layers_.size() - 1 - i], downwards || !reorders,
                            !downwards || !reorders, reorders);
                }
            }
        }
    }

    std::string svg() const {
        double left = 0;
        double right = 0;
        for (size_t i = 0; i < nodes_.size(); ++i) {
            const Node& node = nodes_[i];
            if (!is_drawn(i)) continue;
            left = std::min(left, node.x - node.width / 2 - kGap);
            right = std::max(right, node.x + node.width / 2 + kGap);
        }
        const double height = kPitch * static_cast<double>(layers_.size()) + kHeight + 2 * kGap - kPitch;
        std::string text = fmt::format(
            R"(<svg role="img" aria-label="The stage graph" width="{1:.0f}" viewBox="{0:.0f} 0 {1:.0f} {2:.0f}">)",
            left, right - left, std::max(height, 1.0));
        text +=
            R"(<marker id="tip" viewBox="0 0 6 6" refX="5" refY="3" markerWidth="5" markerHeight="5" orient="auto">)"
            R"(<path d="M0 0L6 3L0 6z"/></marker>)";
        for (const Node& node : nodes_) {
            for (const size_t next : node.below) text += edge(node, nodes_[next]);
        }
        const std::vector<Placement> placements = placements_of(outline_);
        for (size_t stage = 0; stage < placements.size(); ++stage) {
            if (is_drawn(stage)) text += box(stage, placements[stage]);
        }
        return text + "</svg>";
    }

  private:
    /// Nothing reads a table whose values have all been folded into the code.
    bool is_drawn(size_t node) const {
        return !nodes_[node].below.empty() || outline_.stages[node].kind != graph::StageKind::Table;
    }

    /// Each stage as early as it can be; then those with nothing above them sink to their first reader.
    void assign_layers() {
        std::vector<size_t> first_reader(nodes_.size(), SIZE_MAX);
        for (size_t stage = 0; stage < nodes_.size(); ++stage) {
            nodes_[stage].width = width_of(outline_.stages[stage].name);
            for (const size_t read : outline_.stages[stage].reads)
                nodes_[stage].layer = std::max(nodes_[stage].layer, nodes_[read].layer + 1);
        }
        for (size_t stage = nodes_.size(); stage-- > 0;) {
            const std::vector<size_t>& reads = outline_.stages[stage].reads;
            if (reads.empty() && first_reader[stage] != SIZE_MAX) nodes_[stage].layer = first_reader[stage] - 1;
            for (const size_t read : reads) first_reader[read] = std::min(first_reader[read], nodes_[stage].layer);
        }
    }

    void link(size_t from, size_t to) {
        nodes_[from].below.push_back(to);
        nodes_[to].above.push_back(from);
    }

    void connect() {
        std::vector<std::vector<size_t>> trunks(nodes_.size());
        for (size_t stage = 0; stage < trunks.size(); ++stage) {
            trunks[stage] = {stage};
            for (const size_t read : outline_.stages[stage].reads) {
                if (read > stage) continue;  // A kernel's results are listed together, whatever each one needs.
                const size_t drop = nodes_[stage].layer - nodes_[read].layer;
                for (std::vector<size_t>& trunk = trunks[read]; trunk.size() < drop;) {
                    nodes_.push_back({.layer = nodes_[trunk.back()].layer + 1});
                    link(trunk.back(), nodes_.size() - 1);
                    trunk.push_back(nodes_.size() - 1);
                }
                link(trunks[read][drop - 1], stage);
            }
        }
    }

    /// The mean of its neighbours, in which the next waypoint of a trunk counts most, so that trunks run straight.
    double wanted_x(const Node& node, bool looks_up, bool looks_down) const {
        constexpr double kTrunkWeight = 8;
        double sum = 0;
        double weights = 0;
        for (const auto* side : {looks_up ? &node.above : nullptr, looks_down ? &node.below : nullptr}) {
            for (size_t i = 0; side != nullptr && i < side->size(); ++i) {
                const Node& other = nodes_[(*side)[i]];
                const double weight = node.width == 0 && other.width == 0 ? kTrunkWeight : 1;
                sum += weight * other.x;
                weights += weight;
            }
        }
        constexpr double kPullToMiddle = 0.9;  // Without it a deep graph leans.
        return kPullToMiddle * (weights == 0 ? node.x : sum / weights);
    }

    /// Puts each node where it wants to be, and spreads a crowd evenly about where its members want to be.
    void arrange(std::vector<size_t>& layer, bool looks_up, bool looks_down, bool reorders) {
        for (const size_t i : layer) nodes_[i].x = wanted_x(nodes_[i], looks_up, looks_down);
        if (reorders)
            std::stable_sort(layer.begin(), layer.end(), [&](size_t a, size_t b) { return nodes_[a].x < nodes_[b].x; });
        struct Crowd {
            double shift = 0;  ///< From where its members would be if the whole layer were packed.
            size_t size = 1;
        };
        std::vector<Crowd> crowds;
        double packed = 0;
        for (const size_t i : layer) {
            Node& node = nodes_[i];
            Crowd crowd{node.x - (packed + node.width / 2)};
            node.x = packed + node.width / 2;
            packed += node.width + kGap;
            for (; !crowds.empty() && crowds.back().shift > crowd.shift; crowds.pop_back()) {
                crowd.size += crowds.back().size;
                crowd.shift += (crowds.back().shift - crowd.shift) * static_cast<double>(crowds.back().size) /
                               static_cast<double>(crowd.size);
            }
            crowds.push_back(crowd);
        }
        auto next = layer.begin();
        for (const Crowd& crowd : crowds) {
            for (size_t i = 0; i < crowd.size; ++i) nodes_[*next++].x += crowd.shift;
        }
    }

    static std::string edge(const Node& from, const Node& to) {
        constexpr double kTip = 4;
        const double top = from.y() + kHeight / 2;
        const double bottom = to.y() - kHeight / 2;
        const double middle = (top + bottom - kTip) / 2;
        const double lean = std::max(to.width / 2 - kPadding, 0.0);
        const double x = to.x + std::clamp((from.x - to.x) / 4, -lean, lean);
        return fmt::format(
            R"(<path class="edge{0}" d="M{1:.1f} {2:.0f}C{1:.1f} {3:.0f} {4:.1f} {3:.0f} {4:.1f} {5:.0f}V{6:.0f}"/>)",
            to.width > 0 ? " last" : "", from.x, top, middle, x, bottom - kTip,
            to.width > 0 ? bottom : bottom + kHeight);
    }

    std::string box(size_t stage, const Placement& placement) const {
        const Node& node = nodes_[stage];
        return fmt::format(
            R"(<a href="#s{}" class="{}"><rect x="{:.1f}" y="{:.0f}" width="{:.1f}" height="{}" rx="6"/>)"
            R"(<text x="{:.1f}" y="{:.0f}">{}</text></a>)",
            stage, placement.classes(), node.x - node.width / 2, node.y() - kHeight / 2, node.width, kHeight, node.x,
            node.y(), escaped(outline_.stages[stage].name));
    }

    const Outline& outline_;
    std::vector<Node> nodes_;  ///< The stages, then the waypoints.
    std::vector<std::vector<size_t>> layers_;
};

}  // namespace

std::string draw_graph(const Outline& outline) { return Drawing(outline).svg(); }

}  // namespace weft::tools
