from loopwatch.core.model import graph


class CountedEdges(dict):
    looks = 0

    def __getitem__(self, name):
        self.looks += 1
        assert self.looks <= len(self), "a loop was visited again by another path"
        return super().__getitem__(name)


def test_each_loop_upstream_is_visited_once_however_many_paths_lead_to_it():
    layers = [[f"l{layer}w{place}" for place in range(10)] for layer in range(10)]
    edges = CountedEdges(
        (name, above) for above, layer in zip([[], *layers], layers, strict=False) for name in layer
    )

    assert graph.with_upstream(edges, "l9w0") == {"l9w0"}.union(*layers[:-1])
