"""AMD's chips need nothing from the host."""
