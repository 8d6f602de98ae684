package host

import (
	"os"
	"path"
	"strings"

	"keelson.dev/keelson/internal/layout"
)

// maxLinks is the kernel's limit on the links in one path.
const maxLinks = 40

// Resolve returns where a host's file is under root. It follows links as the host would, whereas the kernel
// would follow an absolute one out of root, into the container. What does not exist is left as it is.
func Resolve(root layout.Root, name string) string {
	resolved, rest := "/", name
	for links := 0; rest != ""; {
		var element string
		element, rest, _ = strings.Cut(rest, "/")
		next := path.Join(resolved, element)
		target, err := os.Readlink(root.Path(next))
		if err != nil || next == "/" || links == maxLinks {
			resolved = next
			continue
		}
		if path.IsAbs(target) {
			resolved = "/"
		}
		links, rest = links+1, target+"/"+rest
	}
	return root.Path(resolved)
}
