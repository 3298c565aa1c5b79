"""Barnes-Hut repulsion on a quadtree, which in three dimensions is an octree.

The tree is one flat array of cells, each over a run of points in tree order. A cell splits at the
middle of its points' bounding box, so a stray point costs one level and not the map's resolution.
A group of nearby points shares one walk, which lists the cells and points that repel them all.
"""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from simdlearn._core.runtime cimport ceil_div, parallel_for, thread_count
from simdlearn.manifold._forces.pairs cimport Map, Sources

import numpy as np


cdef enum:
    MAX_CHILDREN = 8
    GROUPS_PER_TASK = 4
    # Between rebuilds, cells keep their points and only their boxes follow. That loses no
    # accuracy, but the boxes grow and the walks lengthen.
    UPDATES_PER_BUILD = 6
    # The sources are summed whenever this many are listed, which keeps them in the first cache.
    SOURCE_BATCH = 1024
    SOURCE_ROOM = SOURCE_BATCH + 2 * LEAF_SIZE

# The weight is smooth within a squared distance of dof, or of 1 if that is less. So a small enough
# cell is never opened: every squared distance counts as this share of that longer.
cdef float SMOOTHNESS = 0.25
# Weights have 12 bits, so a smaller sum than this is lost beside a point's weight with itself.
cdef float FAINT_WEIGHT = 0.03


cdef inline float larger(float a, float b) noexcept nogil:
    return a if a > b else b


cdef inline float smaller(float a, float b) noexcept nogil:
    return a if a < b else b


cdef class Walks:
    def __init__(self, Index n_points):
        cdef int n_seats = thread_count()
        self.lists = np.empty((n_seats, 3, 2 * n_points + MAX_CHILDREN), dtype=np.int32)
        self.sources = np.empty((n_seats, 5 * SOURCE_ROOM), dtype=np.float32)


cdef class QuadTree:
    """Follows a layout's points. A cell stands in for its points if width <= angle * distance."""

    def __init__(self, Layout layout, float angle):
        cdef Index n = layout.map.n, max_cells = 2 * n
        self.layout, self.age = layout, 0
        # Light tails fall off more steeply, so their cells must be narrower for the same error.
        self.angle = angle * min(sqrt(3 / (layout.dof + 1)), 1)
        # Pages that are never touched cost nothing, and about a tenth of these are.
        cdef unsigned char[::1] cells = np.empty(max_cells * sizeof(Cell), dtype=np.uint8)
        cdef unsigned char[::1] extents = np.empty(max_cells * sizeof(Extent), dtype=np.uint8)
        self.memory = cells, extents
        self.cells, self.extents = <Cell*>&cells[0], <Extent*>&extents[0]
        self.order = np.arange(n, dtype=np.int32)
        self.spare_order, self.groups, self.upper = np.empty((3, n), dtype=np.int32)
        self.quadrants = np.empty(n, dtype=np.uint8)
        self.axes = np.zeros((3, n + LEAF_SIZE), dtype=np.float32)
        self.totals = np.empty(n)
        self.walks = Walks(n)

    def follow_points(self, bint rebuild=False):
        """Bring the cells up to date with the points."""
        cdef Index i
        with nogil:
            if rebuild or self.age % UPDATES_PER_BUILD == 0:
                self.build()
                self.age = 0
            self.age += 1
            parallel_for(
                refit_task, <void*>self, ceil_div(self.n_groups, GROUPS_PER_TASK),
                self.walks.lists.shape[0],
            )
            for i in reversed(range(self.n_upper)):
                self.refit(self.upper[i], False)

    def repel(self, bint rebuild=False):
        """Fill in the layout's repulsion, and return Z."""
        self.follow_points(rebuild)
        cdef Index n_tasks = ceil_div(self.n_groups, GROUPS_PER_TASK), task
        cdef double Z = 0
        with nogil:
            parallel_for(repel_task, <void*>self, n_tasks, self.walks.lists.shape[0])
            for task in range(n_tasks):
                Z += self.totals[task]
        return Z

    cdef void build(self) noexcept nogil:
        cdef Index cell = 0, child
        self.extents[0].start, self.extents[0].count = 0, <int32_t>self.layout.map.n
        self.n_cells, self.n_groups, self.n_upper = 1, 0, 0
        self.split(0)
        # The groups are the largest cells within GROUP_SIZE, listed in tree order.
        cdef int32_t* stack = &self.walks.lists[0, 0, 0]
        cdef Index depth = 1
        stack[0] = 0
        while depth:
            depth -= 1
            cell = stack[depth]
            if self.extents[cell].count <= GROUP_SIZE:
                self.groups[self.n_groups] = <int32_t>cell
                self.n_groups += 1
                continue
            self.upper[self.n_upper] = <int32_t>cell
            self.n_upper += 1
            for child in reversed(range(self.cells[cell].n_children)):
                stack[depth] = self.cells[cell].first + <int32_t>child
                depth += 1

    cdef void split(self, Index cell) noexcept nogil:
        cdef Map map = self.layout.map
        cdef Index start = self.extents[cell].start, count = self.extents[cell].count, i, d, q
        self.cells[cell].first, self.cells[cell].n_children = <int32_t>start, 0
        if count <= LEAF_SIZE:
            return
        cdef int32_t* members = &self.order[start]
        cdef unsigned char* quadrants = &self.quadrants[start]
        cdef float low, high, value
        memset(quadrants, 0, count)
        for d in range(map.dims):
            low, high = INFINITY, -INFINITY
            for i in range(count):
                value = map.points[<Index>members[i] * map.stride + d]
                low, high = smaller(value, low), larger(value, high)
            value = low + (high - low) / 2
            for i in range(count):
                quadrants[i] |= (map.points[<Index>members[i] * map.stride + d] > value) << d

        cdef Index sizes[MAX_CHILDREN]
        cdef Index places[MAX_CHILDREN]
        memset(sizes, 0, sizeof(sizes))
        for i in range(count):
            sizes[quadrants[i]] += 1
        if sizes[quadrants[0]] == count:  # the points coincide, so any halves will do
            memset(sizes, 0, sizeof(sizes))
            sizes[0], sizes[1] = count // 2, count - count // 2
            memset(quadrants, 0, sizes[0])
            memset(quadrants + sizes[0], 1, sizes[1])

        cdef Index first = self.n_cells, place = start
        for q in range(MAX_CHILDREN):
            places[q] = place
            if sizes[q]:
                self.extents[self.n_cells].start = <int32_t>place
                self.extents[self.n_cells].count = <int32_t>sizes[q]
                self.n_cells += 1
                place += sizes[q]
        for i in range(count):
            self.spare_order[places[quadrants[i]]] = members[i]
            places[quadrants[i]] += 1
        memcpy(members, &self.spare_order[start], count * sizeof(int32_t))
        self.cells[cell].first = <int32_t>first
        self.cells[cell].n_children = <int32_t>(self.n_cells - first)
        for q in range(first, first + self.cells[cell].n_children):
            self.split(q)

    cdef void refit(self, Index index, bint descend) noexcept nogil:
        """Measure a cell from its points, or from its children, which `descend` measures first."""
        cdef Map* map = &self.layout.map
        cdef Cell* cell = &self.cells[index]
        cdef Extent* extent = &self.extents[index]
        cdef Index d, i
        cdef float low, high, value, pivot, total, squares, width = 0, spread = 0
        cdef float share = <float>1 / extent.count
        for i in range(cell.first, cell.first + cell.n_children):
            if descend:
                self.refit(i, True)
            spread += share * self.cells[i].mass * self.extents[i].spread
        cell.centre[2] = extent.low[2] = extent.high[2] = 0
        for d in range(map.dims):
            low, high, total, squares = INFINITY, -INFINITY, 0, 0
            pivot = map.points[<Index>self.order[extent.start] * map.stride + d]
            for i in range(cell.first, cell.first + cell.n_children):
                low = smaller(self.extents[i].low[d], low)
                high = larger(self.extents[i].high[d], high)
                value = self.cells[i].centre[d] - pivot
                total += self.cells[i].mass * value
                squares += self.cells[i].mass * value * value
            if cell.n_children == 0:
                for i in range(extent.start, extent.start + extent.count):
                    value = self.axes[d, i] = map.points[<Index>self.order[i] * map.stride + d]
                    low, high = smaller(value, low), larger(value, high)
                    total += value - pivot
                    squares += (value - pivot) * (value - pivot)
            extent.low[d], extent.high[d], cell.centre[d] = low, high, pivot + share * total
            spread += share * (squares - share * total * total)
            width = larger(high - low, width)
        extent.spread, cell.mass = spread, extent.count

        # A cell's points, being spread out, repel from afar a little more than their centre does.
        # Averaged over directions and to second order, that equals a smaller u. Without this, the
        # errors all have one sign and shrink the map.
        # `far` is the squared distance from which the cell may stand in for them.
        cdef float far = width * width / larger(self.angle * self.angle, 1e-30)
        cdef float strength = smaller((map.dof + 3) / self.layout.dims - 1, 1)
        cell.softening = map.dof - strength * spread * far / (far + map.dof)
        cell.opening = far - SMOOTHNESS * smaller(map.dof, 1)

    cdef void add_field(
        self, const float* low, const float* high, const float** targets, Index n_targets,
        float* field, Walks walks, int seat, bint alone=False,
    ) noexcept nogil:
        """Add the map's repulsion and weight, four floats a target, for targets in a box.

        If `alone`, the box is one of the map's points, which is left out.
        """
        cdef int32_t* queue = &walks.lists[seat, 0, 0]
        cdef int32_t* distant = &walks.lists[seat, 1, 0]
        cdef int32_t* leaves = &walks.lists[seat, 2, 0]
        cdef Index head = 0, tail = 1, n_distant = 0, n_leaves = 0, i, d, count
        cdef int32_t index, first, child
        cdef int near
        cdef Cell* cells = self.cells
        cdef Cell* cell
        cdef float x0 = low[0], y0 = low[1], z0 = low[2], x1 = high[0], y1 = high[1], z1 = high[2]
        cdef float dx, dy, dz

        # Breadth first, writing to every list and advancing one: branches here cannot be predicted.
        queue[0] = 0
        while head < tail:
            index = queue[head]
            head += 1
            cell = &cells[index]
            dx = cell.centre[0] - smaller(larger(cell.centre[0], x0), x1)
            dy = cell.centre[1] - smaller(larger(cell.centre[1], y0), y1)
            dz = cell.centre[2] - smaller(larger(cell.centre[2], z0), z1)
            near = dx * dx + dy * dy + dz * dz < cell.opening
            first, count = cell.first, cell.n_children
            distant[n_distant] = leaves[n_leaves] = index
            for child in range(<int32_t>MAX_CHILDREN):
                queue[tail + child] = first + child
            n_distant += 1 - near
            n_leaves += near & (count == 0)
            tail += near * count

        cdef Sources sources
        cdef float* buffer = &walks.sources[seat, 0]
        cdef float dof = self.layout.map.dof
        cdef Index n = 0, next_distant = 0, next_leaf = 0
        for d in range(3):
            sources.position[d] = buffer + d * SOURCE_ROOM
        sources.mass, sources.softening = buffer + 3 * SOURCE_ROOM, buffer + 4 * SOURCE_ROOM
        while next_distant < n_distant or next_leaf < n_leaves:
            n = min(n_distant - next_distant, <Index>SOURCE_BATCH)
            for i in range(n):
                cell = &cells[distant[next_distant + i]]
                buffer[i], buffer[SOURCE_ROOM + i] = cell.centre[0], cell.centre[1]
                buffer[2 * SOURCE_ROOM + i] = cell.centre[2]
                sources.mass[i], sources.softening[i] = cell.mass, cell.softening
            next_distant += n
            while next_leaf < n_leaves and n < SOURCE_BATCH:
                cell = &cells[leaves[next_leaf]]
                next_leaf += 1
                for d in range(3):  # whole leaves' worth, as a fixed size is quicker to copy
                    memcpy(sources.position[d] + n, &self.axes[d, cell.first], LEAF_SIZE * 4)
                fill(sources.mass + n, 1)
                fill(sources.softening + n, dof)
                n += <Index>cell.mass
            for d in range(4):
                fill(buffer + d * SOURCE_ROOM + n, 0)
            fill(sources.softening + n, dof)
            for i in range(n if alone else 0):
                if buffer[i] == x0 and sources.position[1][i] == y0:
                    sources.mass[i] *= sources.position[2][i] != z0
            sources.n = n
            self.layout.kernels.repel(sources, targets, n_targets, self.layout.map.dims, dof, field)

    cdef void refit_groups(self, Index task) noexcept nogil:
        cdef Index g
        for g in range(task * GROUPS_PER_TASK, min((task + 1) * GROUPS_PER_TASK, self.n_groups)):
            self.refit(self.groups[g], True)

    cdef void repel_groups(self, Index task, int seat) noexcept nogil:
        cdef Map map = self.layout.map
        cdef float field[4 * GROUP_SIZE]
        cdef const float* targets[3]
        cdef Extent* group
        cdef Index g, i, d
        cdef double total = 0, weight
        for g in range(task * GROUPS_PER_TASK, min((task + 1) * GROUPS_PER_TASK, self.n_groups)):
            group = &self.extents[self.groups[g]]
            for d in range(3):
                targets[d] = &self.axes[d, group.start]
            memset(field, 0, 4 * group.count * sizeof(float))
            self.add_field(group.low, group.high, targets, group.count, field, self.walks, seat)
            for i in range(group.count):
                for d in range(map.dims):
                    self.layout.pushes[<Index>self.order[group.start + i] * map.stride + d] = (
                        field[4 * i + d]
                    )
                weight = field[4 * i + 3] - 1  # less the point's weight with itself
                if weight < FAINT_WEIGHT:
                    weight = self.weight_alone(group.start + i, seat)
                total += weight
        self.totals[task] = total

    cdef float weight_alone(self, Index place, int seat) noexcept nogil:
        cdef float[4] field = [0, 0, 0, 0]
        cdef float point[3]
        cdef const float* target[3]
        cdef Index d
        for d in range(3):
            point[d], target[d] = self.axes[d, place], &point[d]
        self.add_field(point, point, target, 1, field, self.walks, seat, True)
        return field[3]


cdef inline void fill(float* to, float value) noexcept nogil:
    cdef int i
    for i in range(<int>LEAF_SIZE):
        to[i] = value


cdef void refit_task(void* tree, Index task, int seat) noexcept nogil:
    (<QuadTree>tree).refit_groups(task)


cdef void repel_task(void* tree, Index task, int seat) noexcept nogil:
    (<QuadTree>tree).repel_groups(task, seat)
