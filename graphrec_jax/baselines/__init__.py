"""The models that GraphRec is compared with."""
