package cli

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/progress"
	"keelson.dev/keelson/pkg/selfhost"
)

// localImagesCommands returns the subcommands of images that act on the machine they run on.
func localImagesCommands() []*cobra.Command { return []*cobra.Command{imagesLoadCommand()} }

// loadedImages is the JSON of `bootstrap images load`.
type loadedImages struct {
	Loaded bool                   `json:"loaded"`
	Images []selfhost.LoadedImage `json:"images"`
}

func imagesLoadCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "load FILE",
		Short: "Load a file of images into this machine's containerd",
		Long: `Load a file of images into this machine's containerd.

Run it before start, join or an upgrade, on a file that bootstrap images save has written. When it
returns, the images are on disk and pinned, and this machine needs no registry for them. It replaces
no image that is there already.`,
		Args: cobra.ExactArgs(1),
	}
	output, dryRun, timeout := outputFlag(command), dryRunFlag(command, "say what would be loaded"), stepTimeoutFlag(command, 30*time.Minute)
	command.RunE = func(command *cobra.Command, args []string) error {
		options := selfhost.LoadOptions{File: args[0], DryRun: *dryRun, Timeout: *timeout}
		switch {
		case options.File == "" || options.File == "-":
			return usagef("give the name of a file that bootstrap images save has written")
		case os.Geteuid() != 0:
			return needsRoot(command)
		}
		options.Progress = progress.New(command.ErrOrStderr())
		images, err := selfhost.LoadImages(command.Context(), options)
		if err != nil {
			return err
		}
		if output.isJSON() {
			return printJSON(command.OutOrStdout(), loadedImages{!options.DryRun, images})
		}
		var text strings.Builder
		for _, image := range images {
			fmt.Fprintf(&text, "%-8s %s\n", image.Outcome, image.Name)
		}
		if options.DryRun {
			text.WriteString(dryRunEnd + "\n")
		}
		_, err = fmt.Fprint(command.OutOrStdout(), text.String())
		return err
	}
	return command
}
