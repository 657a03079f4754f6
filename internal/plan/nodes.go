package plan

import (
	"fmt"
	"path"

	"github.com/gpu-hook/gpu-hook/internal/image"
)

func (b *builder) placeNodes() error {
	for _, node := range b.supply.Nodes {
		entry, private := b.facts.Entry(node.Name), b.facts.Parent(node.Name).Access == image.Private
		present := entry.Kind == image.Device && entry.Major == node.Major && entry.Minor == node.Minor
		switch {
		case present && (entry.OpenToAll || !private || entry.Link != "" || !entry.Coverable):
		case !present && entry != image.Entry{}:
			return fmt.Errorf("the container's %s is not device %d:%d; remove it from the spec, or give each device its name on the host", node.Name, node.Major, node.Minor)
		case !private:
			return fmt.Errorf("%s cannot be added, because the container's /dev is not its own; mount a tmpfs on /dev in its spec", node.Name)
		default:
			// The host's group means nothing to the container's users.
			if m := b.bind(node, node.Name, nodeFlags); present || !node.OpenToAll() {
				m.OwnNode, m.Reason = true, m.Reason+", as a node of the container's own that any user there may open"
			}
		}
		for _, link := range node.Paths {
			if b.facts.Parent(link).Access == image.Private {
				b.link(link, "../"+path.Base(node.Name), "names the GPU by its PCI address")
			}
		}
	}
	return nil
}
