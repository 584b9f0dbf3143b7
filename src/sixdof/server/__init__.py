"""The evaluation server. All but `settings` needs the extra `server`."""
