package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/internal/imagecopy"
	"keelson.dev/keelson/internal/imageset"
	"keelson.dev/keelson/pkg/config"
)

func imagesCommand() *cobra.Command {
	command := &cobra.Command{Use: "images", Short: "Bring a cluster's images to machines that have no internet"}
	command.AddCommand(imagesListCommand(), imagesSaveCommand(), imagesPushCommand())
	command.AddCommand(localImagesCommands()...)
	return command
}

// imageChoice is the flags that say which images are meant.
type imageChoice struct {
	file *string
	more []string
}

func imageChoiceFlags(command *cobra.Command) *imageChoice {
	c := imageChoice{file: configFlag(command, "a cluster with every default")}
	command.Flags().StringSliceVar(&c.more, "image", nil, "one more `image`; may be repeated")
	return &c
}

func (c *imageChoice) config(command *cobra.Command) (*config.Cluster, error) {
	// An unset shell variable must not quietly give the default cluster's images.
	if command.Flags().Changed("config") && *c.file == "" {
		return nil, errNoConfig
	}
	return loadConfig(command, *c.file, config.Options{})
}

func (c *imageChoice) images(command *cobra.Command, cfg *config.Cluster) ([]imageset.Image, error) {
	for _, image := range c.more {
		if err := imagecopy.CheckName(image); err != nil {
			return nil, usagef("--image %q %w", image, err)
		}
	}
	if network := cfg.Network; network.Provider.NeedsManifest() && network.Loaded == nil {
		fmt.Fprintf(command.ErrOrStderr(), "warning: the images of %s are left out, since the configuration has only its manifest's digest; give network.manifest\n", network.Provider)
	}
	images, err := imageset.Of(cfg, c.more...)
	return images, asUsage(err)
}

func imagesListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "list [--config FILE|-]",
		Short: "Print the images that a cluster needs",
		Long: `Print the images that a cluster needs.

It asks no registry and no cluster. The add-ons' images are among them. Keelson's own is not, since
bootstrap assembles it on each node.`,
		Args: cobra.NoArgs,
	}
	choice, output := imageChoiceFlags(command), outputFlag(command)
	upstream := command.Flags().Bool("upstream", false, "print where each is published, instead of its name in images.registry")
	command.RunE = func(command *cobra.Command, _ []string) error {
		cfg, err := choice.config(command)
		if err != nil {
			return err
		}
		images, err := choice.images(command, cfg)
		if err != nil {
			return err
		}
		if output.isJSON() {
			return printJSON(command.OutOrStdout(), struct {
				Images []imageset.Image `json:"images"`
			}{images})
		}
		for _, image := range images {
			name := image.Name
			if *upstream {
				name = image.Upstream
			}
			if _, err := fmt.Fprintln(command.OutOrStdout(), name); err != nil {
				return err
			}
		}
		return nil
	}
	return command
}
