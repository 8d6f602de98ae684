// Package version names this build of Keelson.
package version

import (
	"fmt"
	"strings"
)

// Version is set by the linker. It is also the node image's tag and the name of
// baton's directory on a node, so two different builds must not share one.
var Version = "dev"

// Repository is the node image's name without its tag.
const Repository = "localhost/keelson"

// Image returns the name of this build's node image.
func Image() string { return ImageOf(Version) }

// ImageOf returns the name of another build's.
func ImageOf(build string) string { return Repository + ":" + build }

// OfImage returns the build that made an image, if that is a node image.
func OfImage(image string) (build string, isNodeImage bool) {
	return strings.CutPrefix(image, Repository+":")
}

// IsImage reports whether an image is the node image of any build.
func IsImage(image string) bool { return strings.HasPrefix(image, Repository+":") }

// IsTag reports whether a name can be an image's tag. Such a name is also safe as a file's.
func IsTag(name string) bool {
	const word = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
	return name != "" && len(name) <= 128 && strings.Trim(name[:1], word) == "" && strings.Trim(name, word+".-") == ""
}

// Check returns why Version cannot be an image's tag, or nil.
func Check() error {
	if !IsTag(Version) {
		return fmt.Errorf("the version %.80q cannot be an image's tag: build with a VERSION of letters, digits, dots and dashes", Version)
	}
	return nil
}
