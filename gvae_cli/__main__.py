from gvae_cli.commands.app import main

main()
