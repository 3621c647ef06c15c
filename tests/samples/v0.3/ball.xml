<mujoco><worldbody><body name="ball"><geom size="0.03" mass="0.1"/></body></worldbody></mujoco>
