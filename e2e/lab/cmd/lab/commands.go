//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/e2e/lab"
)

func root() *cobra.Command {
	cobra.EnableCommandSorting = false
	cmd := &cobra.Command{
		Use:           "lab",
		Long:          "Blank Linux hosts on this machine, whose power can be cut.\nKEELSON_LAB names the lab, so that several can exist at once.",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	cmd.CompletionOptions.DisableDefaultCmd = true
	cmd.AddCommand(
		check(), build(), up(), execute(),
		onHosts("cut", "Turn hosts off with no warning", (*lab.Lab).Cut),
		onHosts("shutdown", "Turn hosts off in good order", (*lab.Lab).Shutdown),
		onHosts("boot", "Turn hosts on", (*lab.Lab).Boot),
		onHosts("wipe", "Cut hosts, and give them blank disks", (*lab.Lab).Wipe),
		onLab("readdress HOST ADDRESS", "Give a host that is off another address", cobra.ExactArgs(2),
			func(l *lab.Lab, ctx context.Context, args ...string) error { return l.Readdress(ctx, args[0], args[1]) }),
		onHosts("partition", "Separate hosts from all the others", (*lab.Lab).Partition),
		onLab("heal", "End every partition", cobra.NoArgs,
			func(l *lab.Lab, ctx context.Context, _ ...string) error { return l.Heal(ctx) }),
		onLab("logs DIR", "Save every host's logs", cobra.ExactArgs(1),
			func(l *lab.Lab, ctx context.Context, args ...string) error { return l.SaveLogs(ctx, args[0]) }),
		&cobra.Command{
			Use: "down", Short: "Remove the lab", Args: cobra.NoArgs,
			RunE: action(func(ctx context.Context, _ []string) error { return lab.Down(ctx, "") }),
		},
	)
	return cmd
}

// verb has the shape of a method expression of lab.Lab.
type verb func(l *lab.Lab, ctx context.Context, args ...string) error

func onHosts(name, short string, v verb) *cobra.Command {
	return onLab(name+" HOST...", short, cobra.MinimumNArgs(1), v)
}

func onLab(use, short string, args cobra.PositionalArgs, v verb) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: args, RunE: action(func(ctx context.Context, args []string) error {
		l, err := lab.Open("")
		if err != nil {
			return err
		}
		return v(l, ctx, args...)
	})}
}

func check() *cobra.Command {
	return &cobra.Command{
		Use: "check", Short: "Say whether this machine can run a lab", Args: cobra.NoArgs,
		RunE: action(func(context.Context, []string) error {
			if err := lab.Check(); err != nil {
				return err
			}
			fmt.Println("this machine can run a lab")
			return nil
		}),
	}
}

const (
	kubernetesUsage = "a Kubernetes `VERSION` that is pinned under tools/, such as 1.36"
	upgradeUsage    = "another such `VERSION`, whose images the lab's registry serves together with a later etcd's"
)

func build() *cobra.Command {
	o := lab.Options{Progress: os.Stderr}
	cmd := &cobra.Command{
		Use: "build", Short: "Build what the cache lacks", Args: cobra.NoArgs,
		RunE: action(func(ctx context.Context, _ []string) error { return lab.Build(ctx, o) }),
	}
	cmd.Flags().StringVar(&o.Kubernetes, "kubernetes", "", kubernetesUsage)
	cmd.Flags().StringVar(&o.UpgradeTo, "upgrade-to", "", upgradeUsage)
	return cmd
}

func up() *cobra.Command {
	o := lab.Options{Progress: os.Stderr, Keep: true}
	cmd := &cobra.Command{
		Use: "up", Short: "Start blank hosts n1 to nN", Args: cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			if o.Hosts < 1 || o.Hosts > lab.MaxHosts {
				return fmt.Errorf("--hosts must be from 1 to %d, not %d", lab.MaxHosts, o.Hosts)
			}
			return nil
		},
		RunE: action(func(ctx context.Context, _ []string) error {
			program, err := os.Executable()
			if err != nil {
				return err
			}
			o.Programs = filepath.Dir(program)
			l, err := lab.Up(ctx, o)
			if err != nil {
				return err
			}
			for _, h := range l.Hosts() {
				fmt.Println(h.Name(), strings.Join(slices.Concat(h.Addresses("eth0"), h.Addresses("eth1")), " "))
			}
			return nil
		}),
	}
	cmd.Flags().IntVar(&o.Hosts, "hosts", 1, "the number of hosts")
	cmd.Flags().StringVar(&o.Kubernetes, "kubernetes", "", kubernetesUsage)
	cmd.Flags().StringVar(&o.UpgradeTo, "upgrade-to", "", upgradeUsage)
	cmd.Flags().BoolVar(&o.NoImages, "no-images", false, "load no images, and serve them from a registry in the lab")
	cmd.Flags().Var(&o.Families, "families", "the hosts' address `families`: ipv4 (the default), dual or ipv6")
	cmd.Flags().BoolVar(&o.SecondInterface, "second-interface", false, "give each host an eth1, on another network")
	return cmd
}

func execute() *cobra.Command {
	cmd := onLab("exec HOST -- COMMAND...", "Run a command in a host",
		func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || len(commandOf(args)) == 0 {
				return errors.New("name a host and a command")
			}
			return nil
		},
		func(l *lab.Lab, ctx context.Context, args ...string) error {
			// Becoming the command passes its streams, signals and exit status through untouched.
			command := l.Host(args[0]).Command(ctx, commandOf(args)...)
			return syscall.Exec(command.Path, command.Args, os.Environ())
		})
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func commandOf(args []string) []string {
	if len(args) > 1 && args[1] == "--" {
		return args[2:]
	}
	return args[1:]
}
