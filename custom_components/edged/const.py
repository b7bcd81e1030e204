"""Names that several modules of the integration share."""

DOMAIN = "edged"
CONF_ENGINES = "engines"  # the option that maps each wrapped speech-to-text entity's reference to its name
CONF_PERSON = "person"  # the type of a subentry that links a speaker, and the key of its person's reference
EVENT_COMMAND = "edged_command"
