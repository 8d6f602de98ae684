package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/imagearchive"
	"keelson.dev/keelson/internal/imagecopy"
	"keelson.dev/keelson/internal/progress"
)

// pushedImages is the JSON of `bootstrap images push`. Each image's name is the one that it has in the registry.
type pushedImages struct {
	Registry string        `json:"registry"`
	Pushed   bool          `json:"pushed"`
	Images   []copiedImage `json:"images"`
}

func imagesPushCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "push REGISTRY [--config FILE|-] [--archive FILE]",
		Short: "Copy a cluster's images to a registry of your own",
		Long: `Copy a cluster's images to a registry of your own.

They come from where they are published, or from an archive, and get the names that images.registry
gives them. REGISTRY may end in a path. It is reached over HTTPS, unless it begins with http://. Run
again, it sends only what is missing.`,
		Args: cobra.ExactArgs(1),
	}
	choice, access, output := imageChoiceFlags(command), registryAccessFlags(command, "REGISTRY"), outputFlag(command)
	readArchitectures := architectureFlag(command, nil, "copy only the builds for these `architectures` (default: all, which keeps the digests)")
	file := command.Flags().String("archive", "", "copy all that this `file` of bootstrap images save holds, and fetch nothing")
	dryRun := dryRunFlag(command, "say what would be pushed")
	command.MarkFlagsMutuallyExclusive("archive", "image")
	command.RunE = func(command *cobra.Command, args []string) error {
		target, err := parseMirror(args[0])
		if err != nil {
			return err
		}
		if err := refuseEmpty(command.Flags(), "archive"); err != nil {
			return err
		}
		architectures, err := readArchitectures()
		if err != nil {
			return err
		}
		cfg, err := choice.config(command)
		if err != nil {
			return err
		}
		client, err := access.connect(cfg, target)
		if err != nil {
			return err
		}
		var entries []imagearchive.Entry
		var targets []string
		var find func(context.Context) ([]imagearchive.Entry, error)
		if *file == "" {
			images, err := choice.images(command, cfg)
			if err != nil {
				return err
			}
			find = func(ctx context.Context) ([]imagearchive.Entry, error) {
				return client.Find(ctx, images, "", architectures)
			}
		} else {
			archive, err := imagearchive.Open(*file)
			if err != nil {
				return err
			}
			defer archive.Close()
			find = func(context.Context) ([]imagearchive.Entry, error) { return archive.Only(architectures) }
		}
		display := progress.New(command.ErrOrStderr())
		steps := []step{{"Find the images", func(ctx context.Context) (err error) {
			if entries, err = find(ctx); err == nil {
				targets, err = imagecopy.Targets(target.name, entries)
			}
			return err
		}}}
		if !*dryRun {
			steps = append(steps, step{"Push them to " + target.name, func(ctx context.Context) error { return client.Push(ctx, entries, targets, display.Detail) }})
		}
		if err := access.runSteps(command.Context(), display, steps...); err != nil {
			return err
		}
		pushed := pushedImages{Registry: target.name, Pushed: !*dryRun}
		for i, entry := range entries {
			pushed.Images = append(pushed.Images, copied(targets[i], entry))
		}
		if *file == "" && cfg.Images.Registry == target.name {
			noteOtherNames(command.ErrOrStderr(), entries, targets)
		}
		if output.isJSON() {
			return printJSON(command.OutOrStdout(), pushed)
		}
		return printPushed(command.OutOrStdout(), pushed, cfg.Images.Registry)
	}
	return command
}

// noteOtherNames points out the images that images.registry does not rename: add-ons', and those in components.
func noteOtherNames(out io.Writer, entries []imagearchive.Entry, targets []string) {
	for i, entry := range entries {
		if entry.Name != targets[i] {
			fmt.Fprintf(out, "note: images.registry does not rename %s; for its copy, write %s\n", entry.Name, targets[i])
		}
	}
}

func printPushed(out io.Writer, pushed pushedImages, configured string) error {
	var text strings.Builder
	for _, image := range pushed.Images {
		text.WriteString(image.Name + "\n")
	}
	switch {
	case !pushed.Pushed:
		text.WriteString("This was a dry run, and nothing was pushed.\n")
	case configured != pushed.Registry:
		fmt.Fprintf(&text, "To use them, put into the configuration: images: {registry: %q}\n", pushed.Registry)
	}
	_, err := io.WriteString(out, text.String())
	return err
}
